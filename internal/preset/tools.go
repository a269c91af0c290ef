package preset

import (
	_ "embed"
	"errors"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/textfile"
)

//go:embed ReleaseAge.php
var composerPlugin string

// NodeManager is a script that stands in for pnpm or yarn, by the name that it has.
//
//go:embed node-manager.sh
var NodeManager string

// Scratch is TMPDIR, so that well-behaved programs' temporary files can be told from other writes.
const Scratch = "/tmp/scratch"

// Tools are the places in a box that the package managers are pointed at.
type Tools struct {
	// Cache outlasts the box. Own is a folder of the box that WriteTools has filled.
	Cache, Own string
}

// Env returns the NAME=VALUE entries that point the package managers at these folders.
func (t Tools) Env() []string {
	env := []string{
		"TMPDIR=" + Scratch, "XDG_CACHE_HOME=" + t.Cache, "COMPOSER_HOME=" + path.Join(t.Own, "composer"),
		"COMPOSER_ALLOW_SUPERUSER=1", "NPM_CONFIG_UPDATE_NOTIFIER=false", "BUNDLE_PATH=vendor/bundle",
	}
	for _, cache := range [][2]string{
		{"NPM_CONFIG_CACHE", "npm"}, {"COMPOSER_CACHE_DIR", "composer"}, {"YARN_GLOBAL_FOLDER", "yarn-global"}, {"GOPATH", "go"},
		{"CARGO_HOME", "cargo"}, {"BUNDLE_USER_HOME", "bundle"}, {"GEM_SPEC_CACHE", "gem"},
	} {
		env = append(env, cache[0]+"="+path.Join(t.Cache, cache[1]))
	}
	return env
}

// AgeEnv makes npm and composer pass over younger releases. Unlike min-release-age, `before` is known
// to every version of npm, but npm refuses to have both.
func (p Project) AgeEnv(age time.Duration) []string {
	if age <= 0 {
		return nil
	}
	latest := time.Now().Add(-age)
	npm := "NPM_CONFIG_BEFORE=" + latest.UTC().Format(time.RFC3339)
	for _, dir := range slices.Backward(p.Dirs) {
		settings, _ := textfile.Settings(filepath.Join(dir, ".npmrc"))
		for _, setting := range settings {
			if setting.Key == "min-release-age" {
				own, _ := strconv.Atoi(setting.Value)
				npm = "NPM_CONFIG_MIN_RELEASE_AGE=" + strconv.Itoa(max(own, int(math.Ceil(age.Hours()/24))))
			}
		}
	}
	return []string{npm, "AGENTBOX_RELEASED_BEFORE=" + strconv.FormatInt(latest.Unix(), 10)}
}

// WriteTools fills a new folder, which a box is to have at Tools.Own. Its bin/ is for the end of PATH.
func WriteTools(dir string) error {
	const name = "agentbox/release-age"
	var errs []error
	for file, content := range map[string]string{
		"composer/composer.json": `{"require": {"` + name + `": "1.0.0"}, "config": {"allow-plugins": {"` + name + `": true}}}`,
		"composer/vendor/composer/installed.json": `{"packages": [{"name": "` + name + `", "version": "1.0.0", "version_normalized": "1.0.0.0",
			"type": "composer-plugin", "require": {"composer-plugin-api": "^2.0"}, "autoload": {"psr-4": {"Agentbox\\": ""}},
			"extra": {"class": "Agentbox\\ReleaseAge"}, "install-path": "../` + name + `"}]}`,
		"composer/vendor/" + name + "/ReleaseAge.php": composerPlugin,
		"bin/pnpm": NodeManager,
		"bin/yarn": NodeManager,
	} {
		errs = append(errs, disk.Write(filepath.Join(dir, file), []byte(content), 0o700))
	}
	return errors.Join(errs...)
}
