package aurora

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/dewar/dewar/internal/taskfile/document"
	wire "github.com/dewar/dewar/proto/aurora"
)

// maxItems bounds the ports, volumes and resources of a payload, together.
const maxItems = 65536

// IsPayload reports whether data begins as an AssignedTask does, with the type
// and id of one of its fields. No JSON or YAML does, even in UTF-16.
func IsPayload(data []byte) bool {
	if len(data) < 3 {
		return len(data) > 0 && data[0] == thrift.STRING
	}
	if data[1] != 0 {
		return false
	}
	switch kind, id := data[0], data[2]; kind {
	case thrift.STRING:
		return 1 <= id && id <= 3
	case thrift.STRUCT:
		return id == 4
	case thrift.MAP:
		return id == 5
	case thrift.I32:
		return id == 6
	}
	return false
}

func readAssignedTask(data []byte) (*wire.AssignedTask, error) {
	if len(data) > document.MaxBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB; move scripts and data into files", document.MaxBytes>>20)
	}
	if !IsPayload(data) {
		return nil, errors.New("not an AssignedTask in Thrift's binary protocol")
	}
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	protocol := &boundedProtocol{TBinaryProtocol: thrift.NewTBinaryProtocolConf(buffer, &thrift.TConfiguration{MaxMessageSize: document.MaxBytes})}
	assigned := wire.NewAssignedTask()
	err := assigned.Read(context.Background(), protocol)
	if err == nil {
		return assigned, nil
	}

	var cause thrift.TProtocolException
	kind := thrift.UNKNOWN_PROTOCOL_EXCEPTION
	if errors.As(err, &cause) {
		kind = cause.TypeId()
	}
	at := len(data) - buffer.Len()
	switch {
	case strings.HasSuffix(err.Error(), io.EOF.Error()): // the library keeps only the text
		return nil, fmt.Errorf("the Thrift data is cut short: it ends inside a field, after %d bytes", len(data))
	case protocol.items > maxItems:
		return nil, fmt.Errorf("a Thrift length before byte %d claims more items than the limit of %d", at, maxItems)
	case kind == thrift.SIZE_LIMIT, kind == thrift.NEGATIVE_SIZE:
		return nil, fmt.Errorf("the Thrift data is cut short or damaged: a length before byte %d does not fit in its %d bytes", at, len(data))
	case kind == thrift.DEPTH_LIMIT:
		return nil, fmt.Errorf("the Thrift data is nested deeper than the limit of %d levels, at byte %d", thrift.DEFAULT_RECURSION_DEPTH, at)
	}
	return nil, fmt.Errorf("the Thrift data is damaged before byte %d: %w", at, err)
}

// boundedProtocol refuses a collection's length before the generated code
// allocates for it. Skipped fields allocate nothing, and bypass it.
type boundedProtocol struct {
	*thrift.TBinaryProtocol
	items int
}

func (p *boundedProtocol) count(size int, err error) error {
	if p.items += size; err == nil && p.items > maxItems {
		return errors.New("too many items")
	}
	return err
}

func (p *boundedProtocol) ReadMapBegin(ctx context.Context) (key, value thrift.TType, size int, err error) {
	key, value, size, err = p.TBinaryProtocol.ReadMapBegin(ctx)
	return key, value, size, p.count(size, err)
}

func (p *boundedProtocol) ReadListBegin(ctx context.Context) (thrift.TType, int, error) {
	item, size, err := p.TBinaryProtocol.ReadListBegin(ctx)
	return item, size, p.count(size, err)
}

func (p *boundedProtocol) ReadSetBegin(ctx context.Context) (thrift.TType, int, error) {
	item, size, err := p.TBinaryProtocol.ReadSetBegin(ctx)
	return item, size, p.count(size, err)
}
