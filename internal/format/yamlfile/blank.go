package yamlfile

// Blank reports whether the file has the key at path and no value for it. Decode takes that for a key that is left out.
func (f *File) Blank(path string) bool {
	_, node := f.find(path)
	return node != nil && isNull(node)
}
