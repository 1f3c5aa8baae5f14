package core

import (
	"iter"
	"slices"
	"sort"
)

type span[T int | uint64] struct{ from, to T }

// spans is a set of integers, as sorted half-open ranges that do not touch.
type spans[T int | uint64] []span[T]

// add inserts a range and returns how many of its members are new.
func (s *spans[T]) add(from, to T) T {
	all := *s
	if n := len(all); n > 0 && all[n-1].to == from {
		all[n-1].to = to
		return to - from
	}
	if from == to {
		return 0
	}
	i := sort.Search(len(all), func(i int) bool { return all[i].to >= from })
	merged, j, old := span[T]{from, to}, i, T(0)
	for ; j < len(all) && all[j].from <= to; j++ {
		merged = span[T]{min(merged.from, all[j].from), max(merged.to, all[j].to)}
		old += all[j].to - all[j].from
	}
	*s = slices.Replace(all, i, j, merged)
	return merged.to - merged.from - old
}

// touches reports whether adding a range would leave the number of ranges no greater.
func (s spans[T]) touches(from, to T) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].to >= from })
	return i < len(s) && s[i].from <= to
}

func (s spans[T]) has(n T) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].to > n })
	return i < len(s) && s[i].from <= n
}

// end returns one more than the highest member.
func (s spans[T]) end() T {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].to
}

// prefix returns the lowest number that is not a member.
func (s spans[T]) prefix() T {
	if len(s) == 0 || s[0].from > 0 {
		return 0
	}
	return s[0].to
}

// gaps yields the ranges between from and to that are not in the set.
func (s spans[T]) gaps(from, to T) iter.Seq2[T, T] {
	return func(yield func(T, T) bool) {
		for _, have := range s {
			if end := min(have.from, to); from < end && !yield(from, end) {
				return
			}
			from = max(from, have.to)
		}
		if from < to {
			yield(from, to)
		}
	}
}
