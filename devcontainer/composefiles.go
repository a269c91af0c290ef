package devcontainer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// composeReader finds what the compose command would read of the host, before that command runs.
type composeReader struct {
	*resolver
	seen map[string]bool
	// variables are those that the files name.
	variables []string
}

// readComposeFiles returns a rough merge of the files, which stands in until the compose command has made the real one.
func (r *resolver) readComposeFiles() (*tree, error) {
	c, merged := &composeReader{resolver: r, seen: map[string]bool{}}, mapping()
	for _, written := range r.file.composeFiles {
		path := r.file.near(r.forBuild("dockerComposeFile", written).Reveal())
		if r.Compose.Dir == "" {
			r.Compose.Dir = filepath.Dir(path)
			c.readDotEnv(r.file.Name, r.Compose.Dir)
		}
		if _, ours := r.file.holdsStored(path); !ours && !c.mayRead(r.file.Name, path) {
			r.Withheld = path
			continue
		}
		if !isFile(r.file.stored(path)) {
			r.Compose.Missing = path
			continue
		}
		document, err := c.read(path, r.file.stored(path), r.Compose.Dir, true)
		if err != nil {
			return nil, err
		}
		text, err := document.encode(strings.Clone)
		if err != nil {
			return nil, err
		}
		r.Compose.Files, r.Compose.Texts = append(r.Compose.Files, path), append(r.Compose.Texts, text)
		r.Compose.Altered = r.Compose.Altered || r.file.stored(path) != path
		merged.overlay(document)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.variables))) {
		value, set := os.LookupEnv(name)
		if set && name != "HOME" && name != "PWD" && name != "PATH" && r.askForContainer("the compose file", "variables", "read your variable "+name) {
			r.Compose.Env = append(r.Compose.Env, name+"="+value)
		}
	}
	for name, service := range merged.get("services").all {
		if name == r.file.service || slices.Contains(r.file.runServices, name) {
			r.Compose.Profiles = append(r.Compose.Profiles, service.get("profiles").names()...)
		}
	}
	return merged, nil
}

// mayRead asks about a path that leads out of the project, or of which that cannot be told.
func (c *composeReader) mayRead(from, path string) bool {
	actual, ours := c.file.holds(path)
	if ours && filepath.IsAbs(path) {
		return true
	}
	return c.askForContainer(from, "files", "have compose read "+actual+", which may lie outside the project")
}

// mustRead is mayRead for a file that cannot be taken out, so that a no leaves out all of compose.
func (c *composeReader) mustRead(from, path string) bool {
	if !c.mayRead(from, path) {
		c.Withheld = path
	}
	return c.Withheld == ""
}

// locate leaves as it is what only compose could resolve: a variable, a ~ or an address.
func locate(dir, written string) string {
	if strings.ContainsAny(written, "$:@") || strings.HasPrefix(written, "~") || strings.HasPrefix(written, "github.com/") {
		return "(" + written + ")"
	}
	return resolve(dir, written)
}

func (c *composeReader) readDotEnv(from, dir string) {
	if path := filepath.Join(dir, ".env"); disk.Exists(path) && c.mustRead(from, path) {
		c.noteEnvFile(path)
	}
}

func (c *composeReader) read(path, stored, dir string, editable bool) (*tree, error) {
	text, err := textfile.Read(stored)
	if err != nil {
		return nil, ui.Fail("cannot read the compose file %s: %w", path, err).Hint(skipHint)
	}
	document, err := parseYAML(text)
	if err != nil {
		return nil, ui.Fail("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: ")).Hint(skipHint)
	}
	from, _ := disk.Within(c.file.Project, path)
	document.rewrite(func(text string) string { c.noteVariables(text); return text })
	for _, kind := range []string{"secrets", "configs"} {
		for _, secret := range document.get(kind).all {
			c.variables = append(c.variables, secret.get("environment").string())
		}
	}
	for _, service := range document.get("services").all {
		for _, s := range append(service.get("environment").settings(), service.get("build").get("args").settings()...) {
			if s.null {
				c.variables = append(c.variables, s.name)
			}
		}
		for _, key := range []string{"env_file", "label_file"} {
			for _, item := range service.take(key).list() {
				file := locate(dir, item.field("path"))
				if editable && c.mayRead(from, file) || !editable && c.mustRead(from, file) {
					service.add(key, item)
					c.noteEnvFile(file)
				} else {
					c.Compose.Altered = true
				}
			}
		}
		if file := service.get("extends").get("file").string(); file != "" {
			if err := c.follow(from, locate(dir, file), filepath.Dir(locate(dir, file))); err != nil {
				return nil, err
			}
		}
	}
	return document, c.followIncludes(from, dir, document)
}

func (c *composeReader) followIncludes(from, dir string, document *tree) error {
	for _, include := range document.get("include").list() {
		files := include.names()
		if include.isMapping() {
			files = include.get("path").names()
		}
		for _, file := range include.get("env_file").names() {
			if c.mustRead(from, locate(dir, file)) {
				c.noteEnvFile(locate(dir, file))
			}
		}
		for _, file := range files {
			base := filepath.Dir(locate(dir, files[0]))
			if written := include.get("project_directory").string(); written != "" {
				base = locate(dir, written)
				c.mustRead(from, base)
			}
			c.readDotEnv(from, base)
			if err := c.follow(from, locate(dir, file), base); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *composeReader) follow(from, path, dir string) error {
	const maxFiles = 100
	if !c.mustRead(from, path) || !filepath.IsAbs(path) || c.seen[path+"\x00"+dir] {
		return nil
	}
	c.seen[path+"\x00"+dir] = true
	if len(c.seen) > maxFiles {
		return ui.Fail("%s: more compose files than the limit of %d", from, maxFiles).Hint(skipHint)
	}
	_, err := c.read(path, path, dir, false)
	return err
}

// noteEnvFile may miss a name without harm: compose gets no variable that was not granted.
func (c *composeReader) noteEnvFile(path string) {
	if !isFile(path) {
		return
	}
	text, _ := textfile.Read(path)
	for line := range strings.SplitSeq(text, "\n") {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") {
			c.noteVariables(line)
			c.variables = append(c.variables, line)
		}
	}
}

func (c *composeReader) noteVariables(text string) {
	for _, rest := range strings.Split(strings.ReplaceAll(text, "$$", ""), "$")[1:] {
		rest = strings.TrimPrefix(rest, "{")
		end := strings.IndexFunc(rest+" ", func(r rune) bool { return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') })
		c.variables = append(c.variables, rest[:end])
	}
}

// withDefaults replaces each ${NAME:-default} by its default, as a guess at what compose will do.
func withDefaults(text string) string {
	// For each unclosed "${", os.Expand would search the whole rest of the text.
	end, lastClosed := len(text), strings.LastIndex(text, "}")+1
	if unclosed := strings.Index(text[lastClosed:], "${"); unclosed >= 0 {
		end = lastClosed + unclosed
	}
	return os.Expand(text[:end], func(variable string) string {
		if _, fallback, found := strings.Cut(variable, "-"); found {
			return fallback
		} else if variable == "$" {
			return "$"
		}
		return "${" + variable + "}"
	}) + text[end:]
}
