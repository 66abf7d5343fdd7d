"""Each provider API's format, parsed once for live calls and for transcripts. No I/O, no SDK."""
