package scheduler

// runsShort reports whether a group runs under a quarter of what it is owed:
// its share, or its demand if that is less.
func (e *Engine) runsShort(g *group) bool {
	if g.waiting == 0 || g.children > 0 || 3*g.running >= g.waiting {
		return false
	}
	return float64(4*g.running) < e.books.Standing(g.id).Units
}

// starved reports whether a group has run short for long enough to go first.
func (e *Engine) starved(g *group) bool {
	return g.Needy && e.policy.StarveAfter != Off && e.now-g.NeedySince >= e.policy.StarveAfter && e.runsShort(g)
}

func (e *Engine) aboveShare(g *group) bool { return float64(g.running) > e.books.Standing(g.id).Units }

// assessNeeds records which groups began or ceased to run short in this cycle.
func (e *Engine) assessNeeds() {
	for _, g := range e.toAssess.take() {
		if short := e.runsShort(g); short != g.Needy {
			must(e.commit(Record{Kind: recordNeed, Name: g.Group, Needy: short}))
		}
	}
}

func (e *Engine) applyNeed(path string, needy bool) error {
	g, err := e.group(path)
	if err != nil {
		return err
	}
	if g.Needy, g.NeedySince = needy, 0; needy {
		g.NeedySince = e.now
	}
	e.toRetier.add(g)
	e.publisher.group(g)
	return nil
}
