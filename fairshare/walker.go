package fairshare

// A walker reads a Line's heaps in order without disturbing them.
type walker struct {
	line    *Line
	changes uint64 // The line's, when this pass began.

	// frontier is a stack of heaps, one for each level being walked, of the
	// entries whose parents in the line's heap have been visited.
	frontier []*entry

	yielded []Group
	skip    map[Group]bool // The first len(skip) of yielded, made only if the line changes.
	stopped bool
}

func (ln *Line) each(yield func(Group) bool) {
	w := ln.walker
	if ln.walker = nil; w == nil { // The first loop, or a nested one.
		w = &walker{line: ln}
	}
	for {
		ln.catchUp()
		w.changes, w.frontier = ln.changes, w.frontier[:0]
		if w.walk(&ln.root, within, yield) && w.walk(&ln.root, over, yield) || w.stopped {
			break
		}
		if w.skip == nil {
			w.skip = map[Group]bool{}
		}
		for _, g := range w.yielded[len(w.skip):] {
			w.skip[g] = true
		}
	}
	w.yielded, w.skip, w.stopped = w.yielded[:0], nil, false
	ln.walker = w
}

// walk yields the members of one class at and below an entry. It returns false
// if the caller stopped, or changed the line.
func (w *walker) walk(e *entry, class int, yield func(Group) bool) bool {
	if e.waits(class) && !w.skip[e.group] {
		w.yielded = append(w.yielded, e.group)
		if w.stopped = !yield(e.group); w.stopped {
			return false
		}
		if w.line.catchUp(); w.line.changes != w.changes {
			return false
		}
	}
	h := e.heaps[class]
	if len(h) == 0 {
		return true
	}
	base := len(w.frontier)
	w.push(base, h[0])
	for len(w.frontier) > base {
		next := w.pop(base)
		if !w.walk(next, class, yield) {
			return false
		}
		first := 2*int(next.at[class]) + 1
		for i := first; i < min(first+2, len(h)); i++ {
			w.push(base, h[i])
		}
	}
	return true
}

func (w *walker) push(base int, e *entry) {
	w.frontier = append(w.frontier, e)
	h := w.frontier[base:]
	for i := len(h) - 1; i > 0 && h[i].before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (w *walker) pop(base int) *entry {
	h := w.frontier[base:]
	first, last := h[0], len(h)-1
	h[0] = h[last]
	w.frontier = w.frontier[:base+last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first
}
