package nccl_test

import (
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/nccl"
)

const dump = `<?xml version="1.0" encoding="UTF-16"?>
<system version="1">
  <cpu numaid="1" affinity="00000001,ffff0000">
    <pci busid="0000:90:00.0" class="0x030200"><gpu><nvlink target="0000:f0:00.0" count="6" tclass="0x068000"/></gpu></pci>
    <nic><net name="eth0"/></nic>
  </cpu>
  <cpu numaid="0" affinity="00000000,0000ff0f">
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pci busid="0000:1A:00.0"><gpu>
        <nvlink target="0000:f0:00.0" count="4" tclass="0x068000"/>
        <nvlink target="0000:f1:00.0" count="4" tclass="0x068000"/>
        <nvlink target="0000:20:00.0" count="2" tclass="0x030200"/>
      </gpu></pci>
      <pci busid="0000:1b:00.0" class="0x020700"><nic><net name="mlx5_0"/></nic></pci>
      <pci busid="ffff:ff:02.0"><pci busid="0000:20:00.0" class="0x030200"/></pci>
    </pci>
    <pci busid="0000:30:00.0" class="0x020000"/>
    <pci busid="0000:31:00.0"/>
  </cpu>
</system>`

func TestParse(t *testing.T) {
	node, findings, err := nccl.Parse([]byte(dump))
	require.NoError(t, err)
	in := node.Inside
	require.Len(t, in.GPUs, 3)
	assert.Equal(t, topology.GPU{
		BusID: "0000:1a:00.0",
		Peers: []topology.Peer{{PCIe: topology.DistanceSelf}, {NVLinks: 2, PCIe: topology.DistanceSwitches}, {NVLinks: 6, PCIe: topology.DistanceSystem}},
		NICs:  []topology.Distance{topology.DistanceSystem, topology.DistanceSwitch, topology.DistanceHostBridge},
	}, in.GPUs[0])
	assert.Equal(t, []topology.NIC{{Name: "eth0", NUMA: 1}, {Name: "mlx5_0", BusID: "0000:1b:00.0"}, {BusID: "0000:30:00.0"}}, in.NICs)
	assert.Equal(t, []topology.NUMANode{{ID: 0, CPUs: "0-3,8-15"}, {ID: 1, CPUs: "16-32"}}, in.NUMA)
	assert.Equal(t, []topology.Finding{{Code: topology.Incomplete, Message: `the file does not say what PCI device "0000:31:00.0" is`}}, findings)
}

func TestSeveralMachines(t *testing.T) {
	node, findings, err := nccl.Parse([]byte(strings.Replace(dump, `numaid="0"`, `host_hash="0x2" numaid="0"`, 1)))
	require.NoError(t, err)
	assert.Len(t, node.Inside.GPUs, 1)
	assert.Equal(t, topology.LeftOut, findings[0].Code)
}

func TestRefused(t *testing.T) {
	within := func(s string) string { return "<system><cpu>" + s + "</cpu></system>" }
	for text, want := range map[string]string{
		dump[:400]:  "line 9: unexpected EOF",
		"<graphs/>": "root element is <graphs>",
		"hello":     "no XML",
		within(""):  "no GPU or NIC",
		within(strings.Repeat("<pci>", 40) + strings.Repeat("</pci>", 40)): "limit of 32",
		within(strings.Repeat(`<pci class="0x030200"/>`, 257)):             "limit of 256",
		strings.Repeat(" ", 4<<20+1):                                       "limit of 4 MiB",
	} {
		_, _, err := nccl.Parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(dump))
	f.Fuzz(func(t *testing.T, text []byte) {
		if node, _, err := nccl.Parse(text); err == nil {
			node.Name = "n"
			require.NoError(t, node.Validate())
		}
	})
}

func ExampleParse() {
	node, _, err := nccl.Parse([]byte(`<system version="1">
  <cpu numaid="0" affinity="0000ffff">
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pci busid="0001:00:00.0" class="0x030200"/>
      <pci busid="0101:00:00.0" class="0x020700"/>
    </pci>
  </cpu>
</system>`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("GPU 0 to NIC 0:", node.Inside.GPUs[0].NICs[0], "CPUs:", node.Inside.NUMA[0].CPUs)
	// Output: GPU 0 to NIC 0: PIX CPUs: 0-15
}
