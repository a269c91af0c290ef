package staged

import (
	"embed"
	"io/fs"
)

//go:embed skills
var skills embed.FS

// Skills returns a folder for each Claude Code skill that works through `try --json`.
func Skills() fs.FS {
	folders, _ := fs.Sub(skills, "skills")
	return folders
}
