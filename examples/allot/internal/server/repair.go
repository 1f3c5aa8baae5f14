package server

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
	"github.com/allot-sched/allot/examples/allot/internal/state"
)

// faultOf returns a node's problems in one line, or "" if it is healthy.
func faultOf(h nodeapi.Health) string {
	var parts []string
	for _, p := range h.Problems {
		parts = append(parts, string(p.Source)+": "+p.Detail)
	}
	return clip(strings.Join(parts, "; "))
}

// unfit returns a problem with which a node takes no work even if the cap on
// drains has been reached. A health script may be wrong, and a bad GPU is left out
// by itself.
func unfit(h nodeapi.Health) string {
	for _, p := range h.Problems {
		if p.Source == nodeapi.Stuck || p.Source == nodeapi.Disk {
			return faultOf(h)
		}
	}
	return ""
}

// tend takes a reporting node one step along: a fault drains it, an empty node is
// repaired, and a healthy one returns. Each repair, and each fault that goes away
// by itself, is a strike; after too many the node is left to an operator, as is
// one that an operator holds.
func (l *leader) tend(p *peer) {
	stored, _ := l.st.Nodes.Get(p.name)
	fault := faultOf(p.health)
	if stored.Fault == "" && fault == "" {
		return
	}
	n, action, detail := *stored, "", fault
	strikes := n.RecentStrikes(l.st.Now)
	status, _ := l.st.Engine(n.Machine.Pool).Node(n.Name)
	switch {
	case n.Repair != 0 && p.health.Repaired != n.Repair:
		return
	case n.Repair != 0 && fault == "":
		n.Repair, n.Fault, action = 0, "", "repaired"
	case n.Repair != 0:
		n.Repair, n.Fault, p.repaired = 0, fault, time.Now()
		action, detail = "repair-failed", cmp.Or(clip(p.health.RepairError), fault)
	case n.NeedsOperator:
		return
	case fault == "":
		n.Fault, n.Strikes, action = "", append(strikes, l.st.Now), "recovered"
	case n.Hold != nil:
		return
	case n.Fault == "":
		if !l.mayDrain(n.Machine.Pool) {
			return
		}
		n.Fault, action = fault, "drain"
		n.NeedsOperator = len(strikes) >= l.cfg.MaxRepairs
	case len(strikes) >= l.cfg.MaxRepairs:
		n.NeedsOperator, action = true, "give-up"
	case status.Drained && time.Since(p.repaired) >= l.cfg.RepairPause:
		n.Repair, n.Strikes, action = uint64(l.st.Now.Milliseconds()), append(strikes, l.st.Now), "repair"
		if n.Repair == p.health.Repaired {
			return // Within a millisecond of the last.
		}
	default:
		return
	}
	if n.NeedsOperator {
		detail = fmt.Sprintf("%s (left for an operator after %d repairs in a day)", detail, len(strikes))
	}
	l.setNode(n)
	l.st.Record(serverActor, action, "node "+n.Name, detail)
	l.log.Info("node health", "node", n.Name, "step", action, "detail", detail)
}

// mayDrain reports whether another of a pool's nodes may drain by itself. Those
// left for an operator count, or a bad script would work through them all.
func (l *leader) mayDrain(pool string) bool {
	if l.watch.drainsFull[pool] {
		return false
	}
	nodes, draining := 0, 0
	for n := range l.st.Nodes.All() {
		if inPool(n, pool) {
			if nodes++; n.Fault != "" {
				draining++
			}
		}
	}
	if draining < max(1, nodes*l.cfg.DrainPercent/100) {
		return true
	}
	l.watch.drainsFull[pool] = true
	return false
}

func inPool(n *state.Node, pool string) bool { return n.Machine != nil && n.Machine.Pool == pool }
