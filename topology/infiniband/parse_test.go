package infiniband_test

import (
	"bytes"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/fabrictest"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/infiniband"
)

func read(text []byte) (*topology.Tree, error) {
	f, err := infiniband.Parse(text, nil)
	if err != nil {
		return nil, err
	}
	return f.Tree(topology.DeriveOptions{})
}

func small() *topology.Fabric {
	b := fabrictest.FatTree{Hosts: 4, PerRack: 2, Rails: 2, Spines: 2}.Build()
	b.Cable("leaf-1-0", "spine-1-1")
	b.Cables[1].Lanes, b.Cables[1].Gbps = 2, 50
	return &b.Fabric
}

func TestCapturesAsPeopleSaveThem(t *testing.T) {
	want, err := small().Tree(topology.DeriveOptions{})
	require.NoError(t, err)
	require.Len(t, want.Findings(), 1, "the slow cable")

	for _, clean := range []string{string(fabrictest.Capture(small())), string(fabrictest.Ports(small()))} {
		wide := []byte{0xff, 0xfe}
		for _, u := range utf16.Encode([]rune(strings.ReplaceAll(clean, "\n", "\r\n"))) {
			wide = append(wide, byte(u), byte(u>>8))
		}
		const warnings = "\nsrc/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1 Attr 0x11:0) bad status 110\nibwarn: [31] mad_rpc: failed\n"
		for name, text := range map[string]string{
			"clean":          clean,
			"twice":          clean + clean,
			"UTF-16":         string(wide),
			"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
			"no tabs":        strings.ReplaceAll(clean, "\t", ""),
			"spaces":         "  " + strings.NewReplacer("\t", "    ", "\n", " \n  ").Replace(clean),
			"no last LF":     strings.TrimSpace(clean),
			"terminal":       "Script started\n\x1b]0;root@a\a\x1b[1m[root@a ~]#\x1b[0m ibnetdiscover\n" + clean + "[1]+ Done\n[root@a ~]# ",
			"warnings":       strings.ReplaceAll(clean, "\n", warnings),
			"full, by group": "Non-Chassis Nodes\n" + strings.NewReplacer("HDR\n", "HDR s=4 w=2 v=4\n", "[3]", "[3][ext 9]").Replace(clean),
		} {
			f, err := infiniband.Parse([]byte(text), nil)
			require.NoError(t, err, name)
			assert.Len(t, f.Cables, len(small().Cables), name)
			got, err := f.Tree(topology.DeriveOptions{})
			require.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}
}

func incomplete(f topology.Finding) bool { return f.Code == topology.Incomplete && f.Line > 0 }

func TestNoCutIsSilent(t *testing.T) {
	for _, text := range [][]byte{fabrictest.Capture(small()), fabrictest.Ports(small())} {
		whole, err := read(text)
		require.NoError(t, err)
		for end := range len(text) {
			for _, part := range [][]byte{text[:end], text[end:]} {
				if tree, err := read(part); err == nil && !slices.ContainsFunc(tree.Findings(), incomplete) {
					require.Equal(t, whole.Nodes(), tree.Nodes(), "%s", part)
				}
			}
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "empty or cut short",
		"ibwarn: can't open UMAD port\n":     "empty or cut short",
		"\nSwitch 36 \"S-00zz\" # \"x\"\n":   "line 2: cannot read",
		"[1] \"H-0001\"[1] # \"a b1\" 4xHDR": "line 1: cannot read",
	} {
		_, err := infiniband.Parse([]byte(text), nil)
		assert.ErrorContains(t, err, want)
	}
	var many bytes.Buffer
	for i := range 1<<16 + 1 {
		fmt.Fprintf(&many, "Switch 1 \"S-%x\" # \"\"\n", i)
	}
	_, err := infiniband.Parse(many.Bytes(), nil)
	assert.ErrorContains(t, err, "line 65537: more than the limit")
}

func pair(adapter, sw string) []byte {
	return fmt.Appendf(nil, "Switch 8 \"S-0a\" # %[2]q\n[1] \"H-0b\"[1] # %[1]q 4xNDR\nCa 1 \"H-0b\" # %[1]q\n[1] \"S-0a\"[1] # %[2]q 4xNDR\n", adapter, sw)
}

func TestDescriptions(t *testing.T) {
	for description, want := range map[string]string{
		"gpu01 mlx5_3 ":               "gpu01/mlx5_3",
		"gpu01.example.org ibp11s0f0": "gpu01.example.org/ibp11s0f0",
		"gpu01":                       "gpu01/",
		"ubuntu-7 HCA-2":              "ubuntu-7/HCA-2",
		"MT4129 ConnectX7   Mellanox Technologies": "",
		"ConnectX-6 VPI adapter":                   "",
		"BlueField2 Mellanox Technologies":         "",
		"localhost.localdomain HCA-1":              "",
		"ubuntu mlx5_0":                            "",
		"(none) HCA-1":                             "",
		" mlx5_0":                                  "",
		"":                                         "",
	} {
		f, err := infiniband.Parse(pair(description, "leaf"), nil)
		require.NoError(t, err)
		tree, err := f.Tree(topology.DeriveOptions{})
		require.NoError(t, err)
		if want != "" {
			assert.Equal(t, want, f.Devices[1].Host+"/"+f.Devices[1].Name)
		} else if assert.Zero(t, tree.Len(), description) {
			assert.Equal(t, topology.UnnamedAdapter, tree.Findings()[0].Code)
		}
	}
	tree, err := read(pair("Mellanox Technologies Aggregation Node", "leaf"))
	require.NoError(t, err)
	assert.Empty(t, tree.Findings())

	for description, want := range map[string][2]string{
		"MF0;leaf#1:MQM9700/U1":                {"leaf#1", ""},
		"MF0;big:MCS8500/L20/U2":               {"big-L20-U2", "big"},
		"QLogic 12800-180 GUID=0x0006 S207B":   {"chassis-0006-S207B", "chassis-0006"},
		"Quantum Mellanox Technologies":        {"", ""},
		"Sun DCS 36 QDR switch with its words": {"Sun DCS 36 QDR switch with its words", ""},
	} {
		f, err := infiniband.Parse(pair("a b1", description), nil)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{f.Devices[0].Name, f.Devices[0].Chassis})
	}
}

func TestChipsOfOneSystemImageAreOneSwitch(t *testing.T) {
	b := fabrictest.FatTree{Hosts: 4, PerRack: 2, Rails: 1, RacksPerPod: 1, Spines: 1, Cores: 1}.Build()
	text := regexp.MustCompile(`sysimgguid=\w+(\n.*\n.*MF0;(spine|core))`).ReplaceAll(fabrictest.Capture(&b.Fabric), []byte("sysimgguid=0xff$1"))
	tree, err := read(text)
	require.NoError(t, err)
	assert.Equal(t, []string{"leaf-1-0", "chassis-00000000000000ff"}, tree.Node(0).Path)
}

func TestCapturesThatDisagree(t *testing.T) {
	tree, err := read(slices.Concat(pair("a mlx5_0", "leaf"), pair("b mlx5_0", "leaf")))
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(tree.Findings()), `conflict: line 7: H-000000000000000b is "b mlx5_0" here but "a mlx5_0" on line 3`)

	tree, err = read(bytes.ReplaceAll(fabrictest.Capture(small()), []byte("gpu002"), []byte("gpu001")))
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(tree.Findings()), `several adapters call themselves "gpu001 mlx5_0"`)
}

func TestNameMap(t *testing.T) {
	names, err := infiniband.ParseNameMap([]byte("# racks\r\n0x0A \"rack #1\" # top\r\n\r\n0xb\tgpu1 mlx5_0\r\n"))
	require.NoError(t, err)
	f, err := infiniband.Parse(pair("localhost HCA-1", "Quantum Mellanox Technologies"), names)
	require.NoError(t, err)
	tree, err := f.Tree(topology.DeriveOptions{})
	require.NoError(t, err)
	assert.Equal(t, []topology.Node{{Name: "gpu1", Path: []string{"rack #1"}}}, tree.Nodes())

	for _, bad := range []string{"\nleaf 0x1", "\n0x1", "\n0x1 \"open", "0x1 a\n0x1 b"} {
		_, err := infiniband.ParseNameMap([]byte(bad))
		assert.ErrorContains(t, err, "line 2", bad)
	}
}

func FuzzParse(f *testing.F) {
	tiny := &fabrictest.FatTree{Hosts: 2, PerRack: 1, Rails: 1, Spines: 1}
	f.Add(fabrictest.Capture(&tiny.Build().Fabric))
	f.Add(fabrictest.Ports(&tiny.Build().Fabric))
	f.Add(pair("a b1", "MF0;big:MCS8500/L20/U2"))
	f.Fuzz(func(t *testing.T, text []byte) {
		fabric, err := infiniband.Parse(text, nil)
		if err != nil {
			return
		}
		if tree, err := fabric.Tree(topology.DeriveOptions{}); err == nil {
			named := slices.ContainsFunc(fabric.Devices, func(d topology.Device) bool { return d.Host != "" })
			require.Equal(t, named, tree.Len() > 0)
		}
	})
}

func FuzzParseNameMap(f *testing.F) {
	f.Add([]byte("# c\n0x1 \"a b\"\n2 c # d\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		names, _ := infiniband.ParseNameMap(text)
		for _, name := range names {
			require.NotEmpty(t, name)
		}
	})
}

func ExampleParse() {
	capture := `
Switch	65 "S-000000000000aa01"		# "MF0;leaf-1:MQM9700/U1" enhanced port 0 lid 3 lmc 0
[1]	"H-000000000000bb01"[1](bb01) 		# "gpu01 mlx5_0" lid 9 4xNDR

Ca	1 "H-000000000000bb01"		# "gpu01 mlx5_0"
[1](bb01) 	"S-000000000000aa01"[1]		# lid 9 lmc 0 "MF0;leaf-1:MQM9700/U1" lid 3 4xNDR
`
	fabric, err := infiniband.Parse([]byte(capture), nil)
	if err != nil {
		log.Fatal(err)
	}
	tree, err := fabric.Tree(topology.DeriveOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Node(0).Name, tree.Node(0).Path, fabric.Cables[0].Gbps)
	// Output: gpu01 [leaf-1] 400
}
