package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/mesos/mesos-go/api/v1/lib/encoding"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
)

// maxEventBytes is the size of the largest event, and so of the largest task.
// Memory is taken only as an event's bytes arrive.
const maxEventBytes = 64 << 20

// errFraming means that the start of the next event cannot be found.
var errFraming = errors.New("the agent's event stream is not in RecordIO format")

// A badEvent is an event that was skipped. The stream goes on after it.
type badEvent struct {
	cause error
	// taskID is the task that the event was to launch, if that can be told.
	taskID string
}

func (e *badEvent) Error() string { return e.cause.Error() }

// newDecoder reads events from a RecordIO stream: each is a decimal length, a
// newline, and that many bytes of protobuf.
func newDecoder(stream io.Reader) encoding.Decoder {
	records := bufio.NewReaderSize(stream, bufferBytes)
	return encoding.DecoderFunc(func(event encoding.Unmarshaler) error {
		header, err := records.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return errFraming
		} else if err != nil {
			return err
		}
		size, err := strconv.ParseUint(string(header[:len(header)-1]), 10, 63)
		if err != nil {
			return errFraming
		}
		if size > maxEventBytes {
			return skipOversized(records, int64(size))
		}
		record, err := readFull(records, int64(size))
		if err != nil {
			return err
		}
		if err := unmarshal(event, record); err != nil {
			return &badEvent{fmt.Errorf("the agent sent an event that cannot be decoded: %w", err), launchedTask(record)}
		}
		return nil
	})
}

func readFull(r io.Reader, size int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && int64(len(data)) < size {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}

func skipOversized(records io.Reader, size int64) error {
	const headBytes = 4096
	head, err := readFull(records, headBytes)
	if err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, records, size-headBytes); err != nil {
		return err
	}
	cause := fmt.Errorf("the agent sent an event of %d bytes, and the limit is %d MiB: have the agent fetch large inputs as URIs", size, maxEventBytes>>20)
	return &badEvent{cause, launchedTask(head)}
}

func unmarshal(message encoding.Unmarshaler, record []byte) (err error) {
	defer func() {
		// The generated decoder trusts the lengths of fields that it skips.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged message: %v", cause)
		}
	}()
	if err := message.Unmarshal(record); err != nil {
		return err
	}
	if event, ok := message.(*executor.Event); ok && !complete(event) {
		return fmt.Errorf("%v has no body", event.Type)
	}
	return nil
}

func complete(event *executor.Event) bool {
	switch event.Type {
	case executor.Event_SUBSCRIBED:
		return event.Subscribed != nil
	case executor.Event_LAUNCH:
		return event.Launch != nil
	case executor.Event_LAUNCH_GROUP:
		return event.LaunchGroup != nil
	case executor.Event_KILL:
		return event.Kill != nil
	case executor.Event_ACKNOWLEDGED:
		return event.Acknowledged != nil
	case executor.Event_MESSAGE:
		return event.Message != nil
	}
	return true
}

// launchedTask finds the id of the first task in the start of an event, or "".
func launchedTask(head []byte) string {
	task := field(field(head, 4), 1) // launch.task
	if task == nil {
		task = field(field(field(head, 8), 1), 1) // launch_group.task_group.tasks
	}
	id := field(field(task, 2), 1) // task_id.value
	if len(id) > 255 {
		return ""
	}
	return string(id)
}

// field returns what there is of a length-delimited field in a protobuf
// message that may be cut short, or nil.
func field(message []byte, number uint64) []byte {
	const varint, delimited = 0, 2
	for {
		key, keyBytes := binary.Uvarint(message)
		if keyBytes <= 0 || key&7 != varint && key&7 != delimited {
			return nil
		}
		value, valueBytes := binary.Uvarint(message[keyBytes:])
		if valueBytes <= 0 {
			return nil
		}
		message = message[keyBytes+valueBytes:]
		if key&7 == delimited {
			length := min(value, uint64(len(message)))
			if key>>3 == number {
				return message[:length]
			}
			message = message[length:]
		}
	}
}
