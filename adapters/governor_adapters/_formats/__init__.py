"""The providers' wire formats. None of these modules imports an SDK."""
