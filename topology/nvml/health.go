//go:build linux && cgo

package nvml

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
)

func (d cgoDriver) faults() ([]Fault, error) {
	devices, err := d.devices()
	if err != nil {
		return nil, err
	}
	var faults []Fault
	for i, dev := range devices {
		for _, reason := range d.examine(dev) {
			faults = append(faults, Fault{GPU: i, Reason: reason})
		}
	}
	return faults, nil
}

func (d cgoDriver) examine(dev device) (reasons []string) {
	if dev.lost != nil {
		return []string{dev.lost.Error()}
	}
	if d.has("nvmlDeviceGetTotalEccErrors") {
		if n, ret := dev.GetTotalEccErrors(gonvml.MEMORY_ERROR_TYPE_UNCORRECTED, gonvml.VOLATILE_ECC); ret == gonvml.SUCCESS && n > 0 {
			reasons = append(reasons, fmt.Sprintf("uncorrectable memory errors since the last reset: %d", n))
		}
	}
	if d.has("nvmlDeviceGetRemappedRows") {
		if _, _, pending, failed, ret := dev.GetRemappedRows(); ret == gonvml.SUCCESS && failed {
			reasons = append(reasons, "a bad memory row could not be remapped")
		} else if ret == gonvml.SUCCESS && pending {
			reasons = append(reasons, "a bad memory row awaits a reset")
		}
	}
	if d.has("nvmlDeviceGetRetiredPagesPendingStatus") {
		if pending, ret := dev.GetRetiredPagesPendingStatus(); ret == gonvml.SUCCESS && pending == gonvml.FEATURE_ENABLED {
			reasons = append(reasons, "a bad memory page awaits a reset")
		}
	}
	if d.has("nvmlDeviceGetFieldValues") {
		fields := []gonvml.FieldValue{{FieldId: gonvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
		if dev.GetFieldValues(fields) == gonvml.SUCCESS && gonvml.Return(fields[0].NvmlReturn) == gonvml.SUCCESS {
			if action := binary.NativeEndian.Uint32(fields[0].Value[:]); action != 0 {
				reasons = append(reasons, "the driver asks for "+recovery(action))
			}
		}
	}
	switch f := d.fabric(dev); {
	case f.State == gonvml.GPU_FABRIC_STATE_IN_PROGRESS:
		reasons = append(reasons, "it has not joined its NVLink fabric; is the fabric manager running?")
	case f.State == gonvml.GPU_FABRIC_STATE_COMPLETED && gonvml.Return(f.Status) != gonvml.SUCCESS:
		reasons = append(reasons, failure("it could not join its NVLink fabric", gonvml.Return(f.Status)).Error())
	case f.HealthSummary == gonvml.GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY:
		reasons = append(reasons, "its NVLink fabric is unhealthy")
	}
	return reasons
}

func recovery(action uint32) string {
	switch gonvml.DeviceGpuRecoveryAction(action) {
	case gonvml.GPU_RECOVERY_ACTION_GPU_RESET, gonvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET, gonvml.GPU_RECOVERY_ACTION_BUS_RESET:
		return "a reset"
	case gonvml.GPU_RECOVERY_ACTION_NODE_REBOOT, gonvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:
		return "a reboot"
	}
	return fmt.Sprintf("recovery action %d", action)
}

const (
	faultEvents = gonvml.EventTypeXidCriticalError | gonvml.EventTypeDoubleBitEccError
	waitMillis  = 200 // Bounds how long Watch takes to stop.
)

// applicationXids follow from a bug in a job, or its being killed, on a sound GPU.
var applicationXids = []int{13, 31, 43, 45, 68, 109}

var xidMeanings = map[int]string{
	48: "double-bit memory error", 63: "memory row remapped", 64: "memory row remapping failed",
	74: "NVLink error", 79: "fell off the bus", 94: "contained memory error", 95: "uncontained memory error",
	119: "GSP timeout", 120: "GSP error",
}

type eventSet struct {
	set     gonvml.EventSet
	devices []device
}

func (d cgoDriver) subscribe() (subscription, error) {
	for _, function := range []string{"nvmlEventSetCreate", "nvmlEventSetFree", "nvmlEventSetWait_v2",
		"nvmlDeviceGetSupportedEventTypes", "nvmlDeviceRegisterEvents"} {
		if !d.has(function) {
			return nil, fmt.Errorf("watch GPUs: the driver has no %s: %w", function, errors.ErrUnsupported)
		}
	}
	devices, err := d.devices()
	if err != nil {
		return nil, err
	}
	set, ret := d.lib.EventSetCreate()
	if ret != gonvml.SUCCESS {
		return nil, failure("watch GPUs", ret)
	}
	watched := 0
	for _, dev := range devices {
		if dev.lost != nil {
			continue
		}
		kinds, ret := dev.GetSupportedEventTypes()
		if kinds &= faultEvents; ret == gonvml.SUCCESS && kinds != 0 && dev.RegisterEvents(kinds, set) == gonvml.SUCCESS {
			watched++
		}
	}
	events := eventSet{set, devices}
	if watched == 0 {
		events.free()
		return nil, fmt.Errorf("watch GPUs: none of the %d announces faults: %w", len(devices), errors.ErrUnsupported)
	}
	return events, nil
}

func (s eventSet) free() { _ = s.set.Free() }

func (s eventSet) next() (Fault, bool, error) {
	event, ret := s.set.Wait(waitMillis)
	if ret == gonvml.ERROR_TIMEOUT {
		return Fault{}, false, nil
	}
	if ret != gonvml.SUCCESS {
		return Fault{}, false, failure("watch GPUs", ret)
	}
	fault := Fault{GPU: slices.IndexFunc(s.devices, func(d device) bool { return d.lost == nil && d.Device == event.Device })}
	if event.EventType == gonvml.EventTypeDoubleBitEccError {
		fault.Reason = "double-bit memory error"
		return fault, true, nil
	}
	fault.Xid = int(event.EventData)
	fault.Reason = fmt.Sprintf("Xid %d", fault.Xid)
	if meaning, ok := xidMeanings[fault.Xid]; ok {
		fault.Reason += " (" + meaning + ")"
	}
	return fault, !slices.Contains(applicationXids, fault.Xid), nil
}
