"""The fitting calls for arrays: `solve`, `path`, `lars` and `polyfit`."""
