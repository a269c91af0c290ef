package runtime

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// wholeAsJSON is the one --format that makes every version of both engines print JSON.
const wholeAsJSON = "{{json .}}"

// queryList runs a command that lists things as JSON.
func queryList[T any](ctx context.Context, e *Engine, args ...string) ([]T, error) {
	out, err := e.output(ctx, args...)
	if err != nil {
		return nil, e.notWorking(err)
	}
	items, err := decodeList[T](out)
	if err != nil {
		return nil, fmt.Errorf("cannot read what `%s %s` printed: %w", e.Name, args[0], err)
	}
	return items, nil
}

// decodeList reads podman's one array, or docker's one object on each line.
func decodeList[T any](text string) ([]T, error) {
	var items []T
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") || text == "null" {
		err := json.Unmarshal([]byte(text), &items)
		return items, err
	}
	for line := range strings.Lines(text) {
		var item T
		if err := json.Unmarshal([]byte(line), &item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
