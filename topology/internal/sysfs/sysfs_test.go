package sysfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/topology"
)

func TestFill(t *testing.T) {
	root := t.TempDir()
	write := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text+"\n"), 0o644))
	}
	link := func(path, target string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.Symlink(filepath.Join(root, target), filepath.Join(root, path)))
	}
	device := func(path, numa string, classes ...string) {
		write("devices/"+path+"/numa_node", numa)
		link("bus/pci/devices/"+filepath.Base(path), "devices/"+path)
		for _, class := range classes {
			link("class/"+class+"/device", "devices/"+path)
		}
	}
	const upstream = "pci0000:00/0000:00:01.0/0000:01:00.0/"
	device(upstream+"0000:02:00.0/0000:03:00.0", "0")
	device(upstream+"0000:02:01.0/0000:04:00.0", "0", "infiniband/mlx5_0", "net/ib0")
	device(upstream+"0000:02:02.0/0000:05:00.0/0000:06:00.0/0000:07:00.0", "0", "infiniband/mlx5_1")
	device("pci0000:00/0000:00:02.0/0000:08:00.0", "0", "infiniband/mlx5_2")
	device("pci0000:40/0000:40:01.0/0000:41:00.0", "0", "infiniband/mlx5_10")
	device("pci0000:80/0000:80:01.0/0000:81:00.0", "1", "net/eth0")
	device("pci0000:80/0000:80:01.0/0000:81:00.2", "1", "net/eth0v0")
	link("devices/pci0000:80/0000:80:01.0/0000:81:00.2/physfn", "devices/pci0000:80/0000:80:01.0/0000:81:00.0")
	write("class/net/lo/mtu", "65536")
	write("devices/system/node/node0/cpulist", "0-3")
	write("devices/system/node/node0/distance", "10 21")
	write("devices/system/node/node1/cpulist", "4-7")
	write("devices/system/node/node1/distance", "21 10")
	write("devices/system/node/online", "0-1")

	in := topology.Inside{GPUs: []topology.GPU{{BusID: "0000:03:00.0", NUMA: -1}, {BusID: "0000:ff:00.0", NUMA: -1}}}
	Fill(root, &in)
	assert.Equal(t, topology.Inside{
		GPUs: []topology.GPU{
			{BusID: "0000:03:00.0", NICs: []topology.Distance{topology.DistanceSwitch, topology.DistanceSwitches,
				topology.DistanceHostBridge, topology.DistanceNUMA, topology.DistanceSystem}},
			{BusID: "0000:ff:00.0", NUMA: -1},
		},
		NICs: []topology.NIC{
			{Name: "mlx5_0", BusID: "0000:04:00.0"}, {Name: "mlx5_1", BusID: "0000:07:00.0"}, {Name: "mlx5_2", BusID: "0000:08:00.0"},
			{Name: "mlx5_10", BusID: "0000:41:00.0"}, {Name: "eth0", BusID: "0000:81:00.0", NUMA: 1},
		},
		NUMA: []topology.NUMANode{{ID: 0, CPUs: "0-3", Distances: []int{10, 21}}, {ID: 1, CPUs: "4-7", Distances: []int{21, 10}}},
	}, in)
}
