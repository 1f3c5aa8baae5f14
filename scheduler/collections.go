package scheduler

// heap is a binary min-heap whose members know their position, so that any of
// them can be removed or reordered in logarithmic time.
type heap[T any, O ordering[T]] struct{ items []T }

// ordering is a zero-size type that orders a heap and finds a member's position.
type ordering[T any] interface {
	before(a, b T) bool
	position(T) *int32
}

func (h *heap[T, O]) push(item T) {
	var o O
	*o.position(item) = int32(len(h.items))
	h.items = append(h.items, item)
	h.fix(item)
}

func (h *heap[T, O]) remove(item T) {
	var o O
	var none T
	i, last := int(*o.position(item)), len(h.items)-1
	h.swap(i, last)
	h.items[last] = none
	h.items = h.items[:last]
	if i < last {
		h.fix(h.items[i])
	}
}

// fix restores the order after one member's key has changed.
func (h *heap[T, O]) fix(item T) {
	var o O
	i := int(*o.position(item))
	for i > 0 && o.before(item, h.items[(i-1)/2]) {
		h.swap(i, (i-1)/2)
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h.items); child = 2*i + 1 {
		if child+1 < len(h.items) && o.before(h.items[child+1], h.items[child]) {
			child++
		}
		if !o.before(h.items[child], item) {
			return
		}
		h.swap(i, child)
		i = child
	}
}

func (h *heap[T, O]) swap(i, j int) {
	var o O
	h.items[i], h.items[j] = h.items[j], h.items[i]
	*o.position(h.items[i]), *o.position(h.items[j]) = int32(i), int32(j)
}

// marks has a bit for each worklist that its owner is on.
type marks uint8

const (
	markRoom marks = 1 << iota
	markInspect
	markRetier
	markNeed
	markOwn
	markPublish
)

func (m *marks) flags() *marks { return m }

// worklist holds things that need attention, once each, in the order in which
// they came. An engine that only follows records never empties its lists, so
// they must not grow with the number of events.
type worklist[T interface {
	comparable
	flags() *marks
}] struct {
	mark         marks
	items, spare []T
}

func (w *worklist[T]) add(item T) {
	if m := item.flags(); *m&w.mark == 0 {
		*m |= w.mark
		w.items = append(w.items, item)
	}
}

// drop takes out a thing that no longer exists.
func (w *worklist[T]) drop(item T) {
	if m := item.flags(); *m&w.mark != 0 {
		*m &^= w.mark
		w.items = without(w.items, item)
	}
}

// take empties the list. The result is valid until the next take.
func (w *worklist[T]) take() []T {
	taken := w.items
	if len(taken) == 0 {
		return nil
	}
	for _, item := range taken {
		*item.flags() &^= w.mark
	}
	clear(w.spare)
	w.items, w.spare = w.spare[:0], taken
	return taken
}

// without removes one occurrence of an item from a short list, keeping its order.
func without[T comparable](list []T, item T) []T {
	for i := range list {
		if list[i] == item {
			var none T
			copy(list[i:], list[i+1:])
			list[len(list)-1] = none
			return list[:len(list)-1]
		}
	}
	return list
}

// setAt stores a value in a table that is keyed by a handle's index.
func setAt[T any](table []T, i int, value T) []T {
	if i >= len(table) {
		table = append(table, make([]T, i+1-len(table))...)
	}
	table[i] = value
	return table
}
