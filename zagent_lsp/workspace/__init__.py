"""One view of the files, over the editor's buffers and the disk."""
