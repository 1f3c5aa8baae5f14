package scheduler

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/allot-sched/allot/placement"
	"github.com/allot-sched/allot/topology"
)

const (
	resourceGPU = "gpu"
	resourceCPU = "cpu"
)

// nodeFacts is the stored part of a node.
type nodeFacts struct {
	placement.Node
	State    NodeState           `json:"state"`
	Note     string              `json:"note,omitzero"`
	Since    time.Duration       `json:"since"`
	Drained  bool                `json:"drained,omitzero"`
	BadGPUs  placement.GPUSet    `json:"bad_gpus,omitzero"`
	Held     placement.Resources `json:"held,omitzero"`
	HeldGPUs placement.GPUSet    `json:"held_gpus,omitzero"`
}

type node struct {
	marks
	nodeFacts
	id          placement.NodeID
	units       int64  // What it adds to the healthy capacity.
	jobs        []*job // Starting, running or stopping here.
	lent        int    // How many of those have lent their room.
	exposedGPUs int    // No less than evictions could free here.
	leaf        int    // Its tier-0 domain, or -1.
	reservation *reservation
	removed     bool
}

// count returns how much of the counted resource there is in r.
func (e *Engine) count(r placement.Resources) int64 {
	switch e.config.Resource {
	case "", resourceGPU:
		return int64(r.GPUs)
	case resourceCPU:
		return r.MilliCPU
	}
	return r.Named[e.config.Resource]
}

func (e *Engine) node(name string) (*node, error) {
	if n := e.nodes[name]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("%w %q", ErrUnknownNode, name)
}

// SetTopology replaces the tree, under running work if need be. A nil tree is
// an empty one. Nodes that it lacks still take work that needs no domain.
func (e *Engine) SetTopology(tree *topology.Tree) error {
	if tree == nil {
		tree = new(topology.Tree)
	}
	if tree.Len()+e.tree.Len() == 0 || reflect.DeepEqual(tree.Nodes(), e.tree.Nodes()) {
		return nil
	}
	return e.commit(Record{Kind: RecordTopology, Topology: tree.Nodes()})
}

// SetNode adds a healthy node, or changes the capacity, labels and taints of a
// known one. A GPU that is in use cannot be taken away: mark it bad.
func (e *Engine) SetNode(spec placement.Node) error {
	spec.Labels, spec.Taints, spec.Capacity.Named = maps.Clone(spec.Labels), slices.Clone(spec.Taints), maps.Clone(spec.Capacity.Named)
	if n := e.nodes[spec.Name]; n != nil && reflect.DeepEqual(n.Node, spec) {
		return nil
	}
	return e.commit(Record{Kind: RecordNode, Name: spec.Name, Node: &spec})
}

// RemoveNode forgets a node. It refuses while a run is on it.
func (e *Engine) RemoveNode(name string) error {
	n, err := e.node(name)
	if err != nil {
		return err
	}
	for _, j := range n.jobs {
		if j.state != starting {
			return fmt.Errorf("node %q is in use by job %q", name, j.id)
		}
	}
	for len(n.jobs) > 0 {
		e.unclaim(n.jobs[0])
	}
	if n.reservation != nil {
		e.unreserve(n.reservation.job)
	}
	return e.commit(Record{Kind: RecordNodeRemoved, Name: name})
}

// SetNodeState says whether a node takes work. The note is for people.
func (e *Engine) SetNodeState(name string, state NodeState, note string) error {
	if n := e.nodes[name]; n != nil && n.State == state && n.Note == note {
		return nil
	}
	return e.commit(Record{Kind: RecordNodeState, Name: name, State: state, Note: note})
}

// SetBadGPUs says which of a node's GPUs take no new work. Runs on them are
// left alone: mark the node [Unhealthy] to move those.
func (e *Engine) SetBadGPUs(name string, gpus placement.GPUSet) error {
	if n := e.nodes[name]; n != nil && n.BadGPUs == gpus {
		return nil
	}
	return e.commit(Record{Kind: RecordBadGPUs, Name: name, GPUs: gpus})
}

// SetHeld says how much of a node is held by work that the engine does not
// schedule, and which GPUs, if that is known. It replaces the last such figure.
func (e *Engine) SetHeld(name string, held placement.Resources, gpus placement.GPUSet) error {
	if n := e.nodes[name]; n != nil && n.HeldGPUs == gpus && reflect.DeepEqual(n.Held, held) {
		return nil
	}
	held.Named = maps.Clone(held.Named)
	return e.commit(Record{Kind: RecordHeld, Name: name, Held: &held, GPUs: gpus})
}

func (e *Engine) applyTopology(tree *topology.Tree) error {
	if err := e.cluster.SetTopology(tree); err != nil {
		return err
	}
	e.tree, e.inTree = tree, make([]*node, tree.Len())
	for _, n := range e.nodes {
		e.locate(n)
	}
	e.nodesChanged()
	return nil
}

// locate enters a node at its place in the tree, or takes a removed one out.
func (e *Engine) locate(n *node) {
	n.leaf = -1
	if i, ok := e.tree.Index(n.Name); ok {
		if e.inTree[i], n.leaf = n, e.tree.DomainOf(i, 0); n.removed {
			e.inTree[i] = nil
		}
	}
}

func (e *Engine) applyNode(spec placement.Node) error {
	if err := checkText("node", spec.Name); err != nil {
		return err
	}
	present := placement.GPUSet(1)<<max(spec.Capacity.GPUs, 0) - 1
	if n := e.nodes[spec.Name]; n != nil && n.lentGPUs()&^present != 0 {
		return fmt.Errorf("node %q: GPUs %v are in use by a run that is stopping", n.Name, n.lentGPUs()&^present)
	}
	if err := e.cluster.SetNode(spec); err != nil {
		return err
	}
	n := e.nodes[spec.Name]
	if n == nil {
		n = &node{nodeFacts: nodeFacts{State: Healthy, Since: e.now}}
		n.id, _ = e.cluster.Lookup(spec.Name)
		e.nodes[spec.Name] = n
		e.nodeAt = setAt(e.nodeAt, n.id.Index(), n)
	}
	n.Node, n.BadGPUs, n.HeldGPUs = spec, n.BadGPUs&present, n.HeldGPUs&present
	e.locate(n)
	e.nodeChanged(n)
	return nil
}

func (e *Engine) applyToNode(r *Record) error {
	n, err := e.node(r.Name)
	if err != nil {
		return err
	}
	switch r.Kind {
	case RecordDrained:
		n.Drained = true
		e.publisher.node(n)
		return nil
	case RecordNodeState:
		err = e.applyNodeState(n, r.State, r.Note)
	case RecordBadGPUs:
		if err = e.cluster.SetBadGPUs(n.id, r.GPUs); err == nil {
			n.BadGPUs = r.GPUs
		}
	case RecordHeld:
		if r.Held == nil {
			return errIncomplete
		}
		if err = e.cluster.SetHeld(n.id, *r.Held, r.GPUs); err == nil {
			n.Held, n.HeldGPUs = *r.Held, r.GPUs
		}
	case RecordNodeRemoved:
		if len(n.jobs) > 0 || n.reservation != nil {
			return fmt.Errorf("node %q is in use", n.Name)
		}
		if err = e.cluster.RemoveNode(n.Name); err == nil {
			delete(e.nodes, n.Name)
			e.nodeAt[n.id.Index()], n.removed = nil, true
			e.locate(n)
		}
	}
	if err == nil {
		e.nodeChanged(n)
	}
	if n.removed {
		e.roomier.drop(n)
		e.toInspect.drop(n)
	}
	return err
}

func (e *Engine) applyNodeState(n *node, state NodeState, note string) error {
	if state != Healthy && state != Cordoned && state != Unhealthy && state != Down {
		return fmt.Errorf("node %q: unknown state %q", n.Name, state)
	}
	must(e.cluster.SetOpen(n.id, state == Healthy))
	if state != n.State {
		n.Since, n.Drained = e.now, false
	}
	n.State, n.Note = state, note
	return nil
}

// nodeChanged follows any change to what a node offers.
func (e *Engine) nodeChanged(n *node) {
	var units int64
	if n.State == Healthy && !n.removed {
		lost := n.Held
		lost.GPUs = (n.BadGPUs | n.HeldGPUs).Len() + max(0, lost.GPUs-n.HeldGPUs.Len())
		units = min(max(0, e.count(n.Capacity)-e.count(lost)), e.mostUnits())
	}
	if units != n.units {
		e.capacity += units - n.units
		n.units = units
		must(e.books.SetCapacity(min(e.capacity, e.mostUnits())))
	}
	e.toInspect.add(n)
	e.publisher.node(n)
	e.nodesChanged()
}

func (e *Engine) nodesChanged() {
	e.fences.version++
	e.promisesUpset = true
	e.rethink()
}
