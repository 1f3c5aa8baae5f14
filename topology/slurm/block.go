package slurm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/allot-sched/allot/internal/toponame"
	"github.com/allot-sched/allot/topology"
)

// BlockOptions says how accelerator domains become blocks. With the zero value
// each domain, or each sub-domain if there are any, is one block of its name.
type BlockOptions struct {
	// Sizes is Slurm's BlockSizes: each a power-of-two multiple of the one
	// before. Domains are cut into blocks of the first size. With several sizes,
	// empty blocks keep domains aligned.
	//
	// By default the first size is that of the smallest domain, and it doubles
	// while there are domains enough. With sub-domains the sizes are that of the
	// largest one, and its first doubling that holds any domain.
	Sizes []int

	// NamePattern is a regular expression on node names, and NameFormat expands
	// its match ("rack${1}") to the name of the node's block.
	NamePattern, NameFormat string
}

// WriteBlocks writes a topology.conf for the topology/block plugin. Slurm pairs
// adjacent blocks into larger ones, so blocks are in tree order: those on one
// leaf are adjacent. Nodes in no accelerator domain are listed in a comment. If
// all are such it is an error, and after an error nothing has been written.
func WriteBlocks(w io.Writer, t *topology.Tree, o BlockOptions) error {
	blocks, sizes, err := blocksOf(t, o)
	if err != nil {
		return err
	}
	var b bytes.Buffer
	for _, block := range blocks {
		writeOrigin(&b, block.name, block.origin)
		if b.WriteString("BlockName=" + block.name); len(block.nodes) > 0 {
			b.WriteString(" Nodes=" + Compress(block.nodes))
		}
		b.WriteByte('\n')
	}
	fmt.Fprintf(&b, "BlockSizes=%s\n", joinInts(sizes, ","))
	var outside []string
	for _, n := range t.Nodes() {
		if n.Accelerator == "" {
			outside = append(outside, n.Name)
		}
	}
	if len(outside) > 0 {
		fmt.Fprintf(&b, "# In no block: %s\n", Compress(outside))
	}
	_, err = b.WriteTo(w)
	return err
}

var errNoAccelerators = errors.New("no node has an NVLink (accelerator) domain, so there are no blocks to write")

func blocksOf(t *topology.Tree, o BlockOptions) (blocks []unit, sizes []int, err error) {
	if err := checkSizes(o.Sizes); err != nil {
		return nil, nil, err
	}
	if err := checkNodes(t); err != nil {
		return nil, nil, err
	}
	if len(t.Accelerators()) == 0 {
		return nil, nil, errNoAccelerators
	}
	domains := partsOfDomains(t)
	if sizes = o.Sizes; len(sizes) > 0 {
		for i := range domains {
			domains[i] = cut(domains[i], sizes[0])
		}
	}
	slot := 1 // the blocks that the largest domain needs, as a power of two
	for _, parts := range domains {
		slot = max(slot, 1<<bits.Len(uint(len(parts)-1)))
	}
	if len(sizes) == 0 {
		sizes = inferSizes(domains, slot)
	}
	multiple := 1
	if len(o.Sizes) > 1 {
		multiple = sizes[len(sizes)-1] / sizes[0]
	}
	if slot*len(domains)+multiple > 2*topology.MaxNodes {
		return nil, nil, fmt.Errorf("block sizes %v need more than the limit of %d blocks", sizes, 2*topology.MaxNodes)
	}
	for _, parts := range domains {
		if blocks = append(blocks, parts...); len(sizes) > 1 {
			blocks = append(blocks, make([]unit, slot-len(parts))...)
		}
	}
	blocks = append(blocks, make([]unit, (multiple-len(blocks)%multiple)%multiple)...)
	return blocks, sizes, nameBlocks(blocks, o)
}

func checkSizes(sizes []int) error {
	for i, size := range sizes {
		if size < 1 || size > topology.MaxNodes {
			return fmt.Errorf("block size %d is not between 1 and %d", size, topology.MaxNodes)
		}
		if i > 0 && (size <= sizes[i-1] || size%sizes[i-1] != 0 || bits.OnesCount(uint(size/sizes[i-1])) != 1) {
			return fmt.Errorf("block size %d is not a power-of-two multiple of %d", size, sizes[i-1])
		}
	}
	return nil
}

// partsOfDomains returns each accelerator domain as its sub-domains.
func partsOfDomains(t *topology.Tree) [][]unit {
	domains := make([][]unit, len(t.Accelerators()))
	for i, a := range t.Accelerators() {
		index := map[string]int{}
		for _, node := range a.Nodes {
			n := t.Node(node)
			part, ok := index[n.SubDomain]
			if !ok {
				origin := a.Name
				if strings.HasPrefix(n.SubDomain, a.Name+".") {
					origin = n.SubDomain
				} else if n.SubDomain != "" {
					origin += "." + n.SubDomain
				}
				part, index[n.SubDomain] = len(domains[i]), len(domains[i])
				domains[i] = append(domains[i], unit{origin: origin, name: origin})
			}
			domains[i][part].nodes = append(domains[i][part].nodes, n.Name)
		}
	}
	return domains
}

func cut(parts []unit, size int) (blocks []unit) {
	for _, p := range parts {
		if len(p.nodes) <= size {
			blocks = append(blocks, p)
			continue
		}
		n := 0
		for nodes := range slices.Chunk(p.nodes, size) {
			n++
			blocks = append(blocks, unit{name: p.name + "-" + strconv.Itoa(n), origin: p.origin, nodes: nodes})
		}
	}
	return blocks
}

func inferSizes(domains [][]unit, slot int) (sizes []int) {
	smallest, largest := topology.MaxNodes, 0
	for _, p := range slices.Concat(domains...) {
		smallest, largest = min(smallest, len(p.nodes)), max(largest, len(p.nodes))
	}
	if slot > 1 {
		return []int{largest, largest * slot}
	}
	for n := 1; n <= len(domains); n *= 2 {
		sizes = append(sizes, smallest*n)
	}
	return sizes
}

func nameBlocks(blocks []unit, o BlockOptions) error {
	if (o.NamePattern == "") != (o.NameFormat == "") {
		return errors.New("block names need both a pattern and a format")
	}
	pattern, err := regexp.Compile(o.NamePattern)
	if err != nil {
		return fmt.Errorf("block name pattern: %w", err)
	}
	taken := map[string]bool{}
	for i := range blocks {
		b := &blocks[i]
		if len(b.nodes) == 0 {
			continue
		}
		if o.NamePattern != "" {
			if b.name, err = nameByPattern(b.nodes, pattern, o.NameFormat); err != nil {
				return err
			}
		}
		for b.name = toponame.Clean(b.name); taken[b.name]; b.name = toponame.Clean(b.name + " " + b.origin) {
			if o.NamePattern != "" {
				return fmt.Errorf("the name pattern gives two blocks the name %q", b.name)
			}
		}
		taken[b.name] = true
	}
	n := 0
	for i := range blocks {
		for b := &blocks[i]; b.name == ""; {
			if n++; !taken["empty"+strconv.Itoa(n)] {
				b.name = "empty" + strconv.Itoa(n)
			}
		}
	}
	return nil
}

func nameByPattern(nodes []string, pattern *regexp.Regexp, format string) (name string, err error) {
	for i, node := range nodes {
		match := pattern.FindStringSubmatchIndex(node)
		if match == nil {
			return "", fmt.Errorf("node %s does not match the block name pattern %q", node, pattern)
		}
		got := string(pattern.ExpandString(nil, format, node, match))
		if got == "" {
			return "", fmt.Errorf("block name format %q gives node %s an empty name", format, node)
		}
		if i > 0 && got != name {
			return "", fmt.Errorf("nodes %s and %s are in one block, but give it the names %q and %q", nodes[0], node, name, got)
		}
		name = got
	}
	return name, nil
}

func joinInts(ns []int, sep string) string {
	words := make([]string, len(ns))
	for i, n := range ns {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, sep)
}
