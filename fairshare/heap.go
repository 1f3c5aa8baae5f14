package fairshare

// A heap is a binary min-heap of siblings, which know their places in it. The
// class says which of an entry's two places that is.
type heap []*entry

func (h heap) init(class int) {
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.down(i, class)
	}
}

func (h *heap) push(e *entry, class int) {
	*h = append(*h, e)
	h.fix(len(*h)-1, class)
}

func (h *heap) remove(e *entry, class int) {
	i, last := int(e.at[class]), len(*h)-1
	(*h)[i] = (*h)[last]
	*h = (*h)[:last]
	if i < last {
		h.fix(i, class)
	}
	e.at[class] = -1
}

// fix moves the entry at i to where its key belongs.
func (h heap) fix(i, class int) {
	e := h[i]
	for ; i > 0 && e.before(h[(i-1)/2]); i = (i - 1) / 2 {
		h.set(i, h[(i-1)/2], class)
	}
	h[i] = e
	h.down(i, class)
}

func (h heap) down(i, class int) {
	e := h[i]
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(e) {
			break
		}
		h.set(i, h[child], class)
		i = child
	}
	h.set(i, e, class)
}

func (h heap) set(i int, e *entry, class int) { h[i], e.at[class] = e, int32(i) }
