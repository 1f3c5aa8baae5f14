package core

// heaped is an item that keeps its own place in a heap: its index plus one, or zero when outside.
type heaped[T any] interface {
	before(T) bool
	place() *int
}

// heap is a min-heap in which any item can be moved or removed.
type heap[T heaped[T]] []T

// fix inserts x, or moves it after its key changed.
func (h *heap[T]) fix(x T) {
	i := *x.place() - 1
	if i < 0 {
		i = len(*h)
		*h = append(*h, x)
	}
	h.settle(i, x)
}

func (h *heap[T]) remove(x T) {
	i, n := *x.place()-1, len(*h)-1
	if i < 0 {
		return
	}
	last := (*h)[n]
	clear((*h)[n:])
	*h, *x.place() = (*h)[:n], 0
	if i < n {
		h.settle(i, last)
	}
}

// settle finds the place of x, starting from a hole at i.
func (h *heap[T]) settle(i int, x T) {
	items := *h
	for ; i > 0 && x.before(items[(i-1)/2]); i = (i - 1) / 2 {
		items[i] = items[(i-1)/2]
		*items[i].place() = i + 1
	}
	for child := 2*i + 1; child < len(items); i, child = child, 2*child+1 {
		if child+1 < len(items) && items[child+1].before(items[child]) {
			child++
		}
		if !items[child].before(x) {
			break
		}
		items[i] = items[child]
		*items[i].place() = i + 1
	}
	items[i], *x.place() = x, i+1
}

// list holds RPCs, oldest first. An RPC is in at most one.
type list struct{ head, tail *RPC }

func (l *list) push(r *RPC) {
	if r.prev, r.next = l.tail, nil; l.tail == nil {
		l.head = r
	} else {
		l.tail.next = r
	}
	l.tail = r
}

func (l *list) remove(r *RPC) {
	if r.prev == nil {
		l.head = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		l.tail = r.prev
	} else {
		r.next.prev = r.prev
	}
	r.prev, r.next = nil, nil
}
