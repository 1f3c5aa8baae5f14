package placement

import (
	"maps"
	"slices"
)

// registry interns values by key, and gives each a small number that is reused
// after its removal.
type registry[T any] struct {
	items   []T
	numbers map[string]int
	vacant  []int
}

func (r *registry[T]) find(k key) (int, bool) {
	i, ok := r.numbers[string(k)]
	return i, ok
}

func (r *registry[T]) add(k string, item T) int {
	i := len(r.items)
	if last := len(r.vacant) - 1; last >= 0 {
		i, r.vacant = r.vacant[last], r.vacant[:last]
	}
	r.items = extend(r.items, i+1)
	r.items[i] = item
	if r.numbers == nil {
		r.numbers = map[string]int{}
	}
	r.numbers[k] = i
	return i
}

func (r *registry[T]) remove(k string) {
	i := r.numbers[k]
	clear(r.items[i : i+1])
	delete(r.numbers, k)
	r.vacant = append(r.vacant, i)
}

func (r *registry[T]) clone() registry[T] {
	return registry[T]{slices.Clone(r.items), maps.Clone(r.numbers), slices.Clone(r.vacant)}
}
