package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"

	"agentbox/internal/ui"
)

// WriteJSON is Write for a value.
func WriteJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return WriteIfChanged(path, append(data, '\n'))
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	err = decode(data, &value)
	return value, err
}

func decode[T any](data []byte, value *T) error {
	if string(bytes.TrimSpace(data)) == "null" { // which would pass for the zero value
		return errors.New("it holds only null")
	}
	return json.Unmarshal(data, value)
}

// ReadStored reads a JSON file that has a "version". It refuses a version above newest, and gives any other failure,
// including a missing file, to explain. It then returns the zero value with explain's result, which may be nil.
func ReadStored[T any](path string, newest int, explain func(error) error) (T, error) {
	var value, zero T
	data, err := os.ReadFile(path)
	if err != nil {
		return zero, explain(err)
	}
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > newest {
		return zero, ui.NewerFormat(path, header.Version)
	}
	if err := decode(data, &value); err != nil {
		return zero, explain(err)
	}
	return value, nil
}

// Ignore is an explain function for a file that counts as empty if it is missing or damaged.
func Ignore(error) error { return nil }

// UnlessMissing is an explain function for a file that counts as empty if it is missing. A damaged one gives problem.
func UnlessMissing(problem error) func(error) error {
	return func(err error) error {
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return problem
	}
}
