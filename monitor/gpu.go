package monitor

import (
	"context"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/monitor/internal/gpu"
	"github.com/dewar/dewar/proto/usage"
)

// smiTimeout leaves nvidia-smi time to wake GPUs that are not kept initialised.
const smiTimeout = 30 * time.Second

func (m *Monitor) gpuCollector() func(context.Context) {
	// Without cgroups there is no list, and the devices are tried instead.
	var deviceList string
	if groups, _ := m.cgroups(); groups["devices"].Dir != "" {
		deviceList = filepath.Join(groups["devices"].Dir, "devices.list")
	}
	collector := gpu.New(gpu.Config{
		Dev:        "/dev",
		Proc:       procRoot,
		DeviceList: deviceList,
		Reserved:   m.config.Reservation.GPUs,
		Run:        m.config.Run,
		Timeout:    smiTimeout,
	})
	return func(ctx context.Context) { m.watchGPUs(ctx, collector) }
}

func (m *Monitor) watchGPUs(ctx context.Context, collector *gpu.Collector) {
	found := func() bool {
		err := collector.Find()
		if err != nil {
			m.warn("the task reserved GPUs but can open none", zap.Int("reserved", m.config.Reservation.GPUs), zap.Error(err))
		}
		return err == nil
	}
	// A task that needs GPUs and has none tends to fail before the first sample.
	found()
	m.every(ctx, m.config.GPUInterval, func() {
		if !found() {
			return
		}
		reading, err := collector.Read(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			m.warn("GPU figures are unknown", zap.Error(err))
		}
		if reading.HostWide {
			m.warn("nothing keeps the task to its own GPUs, so GPU figures are the host's: add gpu/nvidia to the agent's --isolation")
		}
		m.publish(usage.CollectorGPU, m.config.GPUInterval, &usage.Sample{Gpus: reading.GPUs, GpusHostWide: reading.HostWide})
	})
}
