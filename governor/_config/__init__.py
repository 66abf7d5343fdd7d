"""Policy files, and the settings that they share with the command line."""
