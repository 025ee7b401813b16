package gpu

import (
	"math"
	"strconv"
	"strings"

	"github.com/dewar/dewar/proto/usage"
)

// The name comes last because it may hold a comma, and nothing is quoted.
const query = "--query-gpu=uuid,utilization.gpu,memory.used,memory.total,temperature.gpu,power.draw,name"

// parseQuery returns a GPU for each row, and skips the warnings that nvidia-smi
// prints among them.
func parseQuery(text string) []*usage.GPU {
	var gpus []*usage.GPU
	for line := range strings.Lines(text) {
		cell := strings.SplitN(line, ",", 7)
		for i := range cell {
			cell[i] = strings.TrimSpace(cell[i])
		}
		if len(cell) != 7 || !isUUID(cell[0]) {
			continue
		}
		gpus = append(gpus, &usage.GPU{
			Uuid:               strings.Clone(cell[0]),
			UtilizationPercent: number(cell[1]),
			MemUsedBytes:       mebibytes(cell[2]),
			MemTotalBytes:      mebibytes(cell[3]),
			TemperatureCelsius: number(cell[4]),
			PowerWatts:         number(cell[5]),
			Name:               strings.ToValidUTF8(cell[6][:min(len(cell[6]), 96)], ""),
		})
	}
	return gpus
}

// isUUID refuses the question marks that the driver shows for one it withholds.
func isUUID(text string) bool {
	return strings.HasPrefix(text, "GPU-") && len(text) <= 96 && !strings.Contains(text, "?")
}

// number is nil for "[N/A]", "[Not Supported]" and all other such answers.
func number(cell string) *float64 {
	x, err := strconv.ParseFloat(cell, 64)
	if err != nil || math.IsNaN(x) || x < 0 || x > 1e12 {
		return nil
	}
	return &x
}

func mebibytes(cell string) *uint64 {
	x := number(cell)
	if x == nil {
		return nil
	}
	return new(uint64(*x * (1 << 20)))
}

// parseMinors adds to minors the pairs of UUID and minor number in a report of
// "nvidia-smi -q", or in one of the driver's information files.
func parseMinors(minors map[string]uint32, text string) {
	var uuid string
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch strings.TrimSpace(key) {
		case "GPU UUID":
			uuid = value
		case "Minor Number", "Device Minor":
			if minor, ok := parseMinor(value); ok && isUUID(uuid) {
				minors[strings.Clone(uuid)] = minor
			}
			uuid = ""
		}
	}
}
