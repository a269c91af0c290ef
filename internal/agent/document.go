package agent

import (
	"bytes"
	"errors"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
	"github.com/segmentio/encoding/json"
	"github.com/tailscale/hujson"

	"agentbox/internal/disk"
)

// maxSettingsSize is generous because Claude Code's ~/.claude.json also holds its caches.
const maxSettingsSize = 64 << 20

// readSettings reads one of an agent's settings files, which is TOML or JSON with comments. A missing file leaves the value as it is.
func readSettings[T any](path string, into *T) error {
	target := disk.Real(path)
	if !disk.Exists(target) {
		return nil
	}
	content, err := disk.ReadUntrusted(filepath.Dir(target), filepath.Base(target), maxSettingsSize)
	if err != nil {
		return err
	}
	return decodeSettings(path, content, into)
}

// decodeSettings goes by the value's JSON tags, whichever format the file has.
func decodeSettings[T any](name string, content []byte, into *T) (err error) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	switch {
	case len(bytes.TrimSpace(content)) == 0:
		return nil
	case filepath.Ext(name) == ".toml":
		content, err = tomlToJSON(content)
	case json.Unmarshal(content, into) == nil: // plain JSON is the usual case, and much faster to read
		return nil
	default:
		content, err = hujson.Standardize(append(bytes.Clone(content), '\n'))
	}
	if err != nil {
		return errSyntax
	}
	if json.Unmarshal(content, into) != nil {
		return errShape
	}
	return nil
}

// These take the place of the parsers' errors, which may quote a secret.
var (
	errSyntax = errors.New("its syntax is wrong")
	errShape  = errors.New("a value in it has an unexpected type")
)

func tomlToJSON(content []byte) ([]byte, error) {
	var document any
	if err := toml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	return json.Marshal(document)
}
