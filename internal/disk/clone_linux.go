package disk

// Clone is Copy. On Linux, that already shares the file's blocks where the file system has reflinks.
func Clone(from, to string) error { return Copy(from, to) }
