package ui

import (
	"fmt"
	"slices"
)

// Messages collects notes and warnings, for code that must not print them itself.
type Messages struct {
	Notes, Warnings []string
}

// Note adds a note.
func (m *Messages) Note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// Warn adds a warning.
func (m *Messages) Warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

// Copy returns messages that can grow without changing the original.
func (m *Messages) Copy() Messages {
	return Messages{Notes: slices.Clone(m.Notes), Warnings: slices.Clone(m.Warnings)}
}

// Tell prints notes, and then warnings.
func (s Streams) Tell(notes, warnings []string) {
	for _, note := range notes {
		s.Say("%s", note)
	}
	for _, warning := range warnings {
		s.Warn("%s", warning)
	}
}
