"""The demo: both example policies in front of a small API."""
