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
	// variables are the names of the host variables that the files refer to.
	variables []string
}

// readComposeFiles returns a rough merge of the compose files, which is used until the compose command has made the real merge.
func (r *resolver) readComposeFiles() (*tree, error) {
	c := &composeReader{resolver: r, seen: map[string]bool{}}
	merged := mapping()
	for _, written := range r.file.composeFiles {
		path := r.file.fromConfigDir(r.forBuild("dockerComposeFile", written).Reveal())
		if r.Compose.Dir == "" {
			r.Compose.Dir = filepath.Dir(path)
			c.readDotEnv(r.file.Name, r.Compose.Dir)
		}
		if _, owned := r.file.ownsStored(path); !owned && !c.mayRead(r.file.Name, path) {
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
		r.Compose.Files = append(r.Compose.Files, path)
		r.Compose.Texts = append(r.Compose.Texts, text)
		r.Compose.Altered = r.Compose.Altered || r.file.stored(path) != path
		merged.overlay(document)
	}
	c.askForVariables()
	for name, service := range merged.get("services").all {
		if name == r.file.service || slices.Contains(r.file.runServices, name) {
			r.Compose.Profiles = append(r.Compose.Profiles, service.get("profiles").names()...)
		}
	}
	return merged, nil
}

// askForVariables gives compose each host variable that the files refer to, if the user agrees.
func (c *composeReader) askForVariables() {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.variables))) {
		value, set := os.LookupEnv(name)
		if !set || name == "HOME" || name == "PWD" || name == "PATH" {
			continue
		}
		if c.askForContainer("the compose file", "variables", "read your variable "+name) {
			c.Compose.Env = append(c.Compose.Env, name+"="+value)
		}
	}
}

// mayRead reports whether compose may read a path. It asks for consent unless the path is known to lie in the project.
func (c *composeReader) mayRead(from, path string) bool {
	actual, owned := c.file.owns(path)
	if owned && filepath.IsAbs(path) {
		return true
	}
	return c.askForContainer(from, "files", "have compose read "+actual+", which may lie outside the project")
}

// requireRead is like mayRead, for a file that cannot be removed from the document. A refusal withholds the whole compose
// project.
func (c *composeReader) requireRead(from, path string) bool {
	if !c.mayRead(from, path) {
		c.Withheld = path
	}
	return c.Withheld == ""
}

// locate resolves a path from dir. A path that only compose could resolve (a variable, a ~ or an address) is returned in
// parentheses, and so is never absolute.
func locate(dir, written string) string {
	if strings.ContainsAny(written, "$:@") || strings.HasPrefix(written, "~") || strings.HasPrefix(written, "github.com/") {
		return "(" + written + ")"
	}
	return resolve(dir, written)
}

func (c *composeReader) readDotEnv(from, dir string) {
	if path := filepath.Join(dir, ".env"); disk.Exists(path) && c.requireRead(from, path) {
		c.noteEnvFile(path)
	}
}

// read parses one compose file, and checks the files and variables that it refers to. If editable is true, compose will get the
// returned document in place of the file, so a reference that lacks consent can be removed.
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
		c.checkEnvFiles(from, dir, service, editable)
		if file := service.get("extends").get("file").string(); file != "" {
			if err := c.follow(from, locate(dir, file), filepath.Dir(locate(dir, file))); err != nil {
				return nil, err
			}
		}
	}
	return document, c.followIncludes(from, dir, document)
}

// checkEnvFiles removes from a service each env_file and label_file that compose may not read.
func (c *composeReader) checkEnvFiles(from, dir string, service *tree, editable bool) {
	allowed := c.requireRead
	if editable {
		allowed = c.mayRead
	}
	for _, key := range []string{"env_file", "label_file"} {
		for _, item := range service.take(key).list() {
			file := locate(dir, item.field("path"))
			if !allowed(from, file) {
				c.Compose.Altered = true
				continue
			}
			service.add(key, item)
			c.noteEnvFile(file)
		}
	}
}

func (c *composeReader) followIncludes(from, dir string, document *tree) error {
	for _, include := range document.get("include").list() {
		files := include.names()
		if include.isMapping() {
			files = include.get("path").names()
		}
		for _, file := range include.get("env_file").names() {
			if c.requireRead(from, locate(dir, file)) {
				c.noteEnvFile(locate(dir, file))
			}
		}
		for _, file := range files {
			base := filepath.Dir(locate(dir, files[0]))
			if written := include.get("project_directory").string(); written != "" {
				base = locate(dir, written)
				c.requireRead(from, base)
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
	if !c.requireRead(from, path) || !filepath.IsAbs(path) || c.seen[path+"\x00"+dir] {
		return nil
	}
	c.seen[path+"\x00"+dir] = true
	if len(c.seen) > maxFiles {
		return ui.Fail("%s: more compose files than the limit of %d", from, maxFiles).Hint(skipHint)
	}
	_, err := c.read(path, path, dir, false)
	return err
}

// noteEnvFile records the variables that an env file refers to. Missing a name does no harm, because compose gets only the
// variables that were granted.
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
	end := len(text)
	lastClosed := strings.LastIndex(text, "}") + 1
	if unclosed := strings.Index(text[lastClosed:], "${"); unclosed >= 0 {
		end = lastClosed + unclosed
	}
	return os.Expand(text[:end], func(variable string) string {
		if _, fallback, found := strings.Cut(variable, "-"); found {
			return fallback
		}
		if variable == "$" {
			return "$"
		}
		return "${" + variable + "}"
	}) + text[end:]
}
