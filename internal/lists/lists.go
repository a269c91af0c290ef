// Package lists has the few functions on slices that the standard library lacks. None of them changes its argument.
package lists

import "slices"

// Filter returns the items for which keep is true.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Without returns the items that are not among unwanted.
func Without[T comparable](items, unwanted []T) []T {
	isUnwanted := make(map[T]bool, len(unwanted))
	for _, item := range unwanted {
		isUnwanted[item] = true
	}
	return Filter(items, func(item T) bool { return !isUnwanted[item] })
}

// Union appends more to items. An item that is in both moves to the end.
func Union[T comparable](items []T, more ...T) []T {
	return append(Without(items, more), more...)
}

// Map returns the result of convert for each item.
func Map[T, U any](items []T, convert func(T) U) []U {
	var converted []U
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
