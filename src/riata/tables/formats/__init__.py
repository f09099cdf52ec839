"""From each kind of file or frame to blocks of cells."""
