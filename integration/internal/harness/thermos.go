package harness

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/thrift/lib/go/thrift"
)

// This file restates what Thermos's reader demands. On purpose it uses neither
// package checkpoint nor the generated types, only the numbers on the wire.

// The members of a record.
const (
	memberHeader = iota + 1
	memberProcess
	memberTask
)

// The states of a process. It is in none before its first record.
const (
	none int32 = iota - 1
	waiting
	forked
	running
	success
	killed
	failed
	lost
)

// The fields of a process's record.
const (
	fieldSeq, fieldName, fieldState          = 1, 3, 5
	fieldStartTime, fieldPID                 = 6, 7
	fieldStopTime, fieldReturnCode           = 8, 9
	fieldCoordinatorPID, fieldForkTime int16 = 10, 11
)

// A structure holds the scalars and structures in a Thrift struct, by field id.
type structure map[int16]any

func has[T any](s structure, id int16) bool {
	_, ok := s[id].(T)
	return ok
}

type history struct {
	seq   int64
	state int32
}

// VerifyForThermos returns the first thing in a whole checkpoint that Thermos's
// reader would refuse, or would skip unseen.
func VerifyForThermos(data []byte) error {
	processes, headers := map[string]*history{}, 0
	for number := 0; len(data) > 0; number++ {
		if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
			return fmt.Errorf("record %d is cut short", number)
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data[4:end])}
		data = data[end:]
		record, err := readStructure(thrift.NewTBinaryProtocolConf(buffer, nil))
		switch {
		case err != nil:
		case len(record) != 1 || buffer.Len() > 0:
			err = errors.New("it is not exactly one member of the union")
		case has[structure](record, memberHeader):
			if headers++; headers > 1 {
				err = errors.New("a second header")
			} else if h := record[memberHeader].(structure); !has[string](h, 1) || !has[int64](h, 2) || !has[string](h, 3) {
				err = errors.New("a header without its task id, launch time or sandbox")
			}
		case has[structure](record, memberTask):
			status := record[memberTask].(structure)
			if state, ok := status[1].(int32); !ok || state < 0 || state > 6 || !has[int64](status, 2) {
				err = errors.New("a task status without a known state and a time")
			}
		case has[structure](record, memberProcess):
			err = verifyProcess(processes, record[memberProcess].(structure))
		default:
			err = errors.New("an unknown member of the union")
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", number, err)
		}
	}
	if headers == 0 {
		return errors.New("no header")
	}
	return nil
}

func verifyProcess(processes map[string]*history, update structure) error {
	if !has[int64](update, fieldSeq) || !has[string](update, fieldName) || !has[int32](update, fieldState) {
		return errors.New("no sequence number, process or state")
	}
	seq, name, state := update[fieldSeq].(int64), update[fieldName].(string), update[fieldState].(int32)
	p := processes[name]
	if p == nil {
		p = &history{seq: seq - 1, state: none}
		processes[name] = p
	}
	if seq != p.seq+1 {
		return fmt.Errorf("%s: sequence number %d after %d", name, seq, p.seq)
	}
	var after []int32
	complete := true
	switch state {
	case waiting:
		after = []int32{none, success, killed, failed, lost}
	case forked:
		after, complete = []int32{waiting}, has[int32](update, fieldCoordinatorPID) && has[float64](update, fieldForkTime)
	case running:
		after, complete = []int32{forked}, has[int32](update, fieldPID) && has[float64](update, fieldStartTime)
	case success:
		after, complete = []int32{running}, has[int32](update, fieldReturnCode) && has[float64](update, fieldStopTime)
	case killed:
		after, complete = []int32{forked, running}, has[int32](update, fieldReturnCode) && has[float64](update, fieldStopTime)
	case failed:
		after = []int32{waiting, running}
	case lost:
		after = []int32{forked, running}
	}
	if !slices.Contains(after, p.state) {
		return fmt.Errorf("%s: state %d after %d", name, state, p.state)
	}
	if !complete {
		return fmt.Errorf("%s: state %d lacks a field that it needs", name, state)
	}
	*p = history{seq, state}
	return nil
}

func readStructure(in thrift.TProtocol) (structure, error) {
	ctx, s := context.Background(), structure{}
	for {
		_, kind, id, err := in.ReadFieldBegin(ctx)
		if err != nil || kind == thrift.STOP {
			return s, err
		}
		switch kind {
		case thrift.I32:
			s[id], err = in.ReadI32(ctx)
		case thrift.I64:
			s[id], err = in.ReadI64(ctx)
		case thrift.DOUBLE:
			s[id], err = in.ReadDouble(ctx)
		case thrift.STRING:
			s[id], err = in.ReadString(ctx)
		case thrift.STRUCT:
			s[id], err = readStructure(in)
		default:
			err = in.Skip(ctx, kind)
		}
		if err != nil {
			return nil, err
		}
	}
}
