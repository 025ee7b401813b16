package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
)

const (
	jsonType     = "application/json"
	protobufType = "application/x-protobuf"

	// maxCallBytes leaves room for the largest task that an executor takes,
	// listed in a SUBSCRIBE.
	maxCallBytes = 256 << 20

	// noType tells a call without a type from one of type UNKNOWN: the
	// decoders leave an absent field as they find it.
	noType executor.Call_Type = -1
)

// readCall decodes and validates a request. With a refusal it returns as much
// of the call as it could read; the call is nil only if the connection broke.
func readCall(r *http.Request) (*executor.Call, *refusal) {
	call := &executor.Call{Type: noType}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxCallBytes))
	contentType := r.Header.Get("Content-Type")
	switch {
	case err != nil:
		return nil, nil
	case r.Method != http.MethodPost:
		return call, refuse(http.StatusMethodNotAllowed, "405 Method Not Allowed. Expecting one of { 'POST' }, but received '%s'.", r.Method)
	case contentType == "":
		return call, refuse(http.StatusBadRequest, "Expecting 'Content-Type' to be present")
	case contentType != jsonType && contentType != protobufType:
		return call, refuse(http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of %s or %s", jsonType, protobufType)
	}
	if err := decodeCall(call, contentType, body); err != nil {
		return call, refuse(http.StatusBadRequest, "%s", describeParseError(contentType, body, err))
	}
	if refused := checkCall(call); refused != nil {
		return call, refused
	}
	return call, nil
}

func describeParseError(contentType string, body []byte, err error) string {
	if contentType == protobufType {
		return "Failed to parse body into Call protobuf"
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return "Failed to convert JSON into Call protobuf: " + err.Error()
	}
	near, _, _ := strings.Cut(string(body[syntax.Offset:]), "\n")
	line := 1 + bytes.Count(body[:syntax.Offset], []byte("\n"))
	return fmt.Sprintf("Failed to parse body into JSON: syntax error at line %d near: %s", line, near)
}

func decodeCall(call *executor.Call, contentType string, body []byte) (err error) {
	defer func() {
		// The generated decoder trusts the lengths of fields that it skips.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged message: %v", cause)
		}
	}()
	if contentType == protobufType {
		return call.Unmarshal(body)
	}
	var object map[string]any
	if err := json.Unmarshal(body, &object); err != nil {
		return err
	}
	if err := call.UnmarshalJSON(body); err != nil {
		return errors.New(err.Error()) // Its offsets are not the body's.
	}
	return checkRequired(reflect.TypeFor[executor.Call](), object)
}

// checkRequired looks in decoded JSON for the fields that a message type marks
// as required, which only the protobuf decoder does by itself.
func checkRequired(message reflect.Type, value any) error {
	for message.Kind() == reflect.Pointer || message.Kind() == reflect.Slice {
		message = message.Elem()
	}
	if message.Kind() != reflect.Struct {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := checkRequired(message, item); err != nil {
				return err
			}
		}
	case map[string]any:
		for field := range message.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if value[name] == nil && strings.Contains(field.Tag.Get("protobuf"), ",req,") {
				return fmt.Errorf("missing required field '%s'", name)
			}
			if err := checkRequired(field.Type, value[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "Failed to validate Executor::Call: "+format, args...)
}

func checkCall(call *executor.Call) *refusal {
	missing := ""
	switch {
	case executor.Call_Type_name[int32(call.Type)] == "":
		missing = "type"
	case call.Type == executor.Call_SUBSCRIBE && call.Subscribe == nil:
		missing = "subscribe"
	case call.Type == executor.Call_MESSAGE && call.Message == nil:
		missing = "message"
	case call.Type == executor.Call_UPDATE && call.Update == nil:
		missing = "update"
	case call.Type == executor.Call_UPDATE:
		return checkStatus(&call.Update.Status, call.FrameworkID, call.ExecutorID)
	default:
		return nil
	}
	return invalid("Expecting '%s' to be present", missing)
}

func checkStatus(status *mesos.TaskStatus, framework mesos.FrameworkID, sender mesos.ExecutorID) *refusal {
	id, err := uuid.FromBytes(status.UUID)
	switch {
	case status.State == nil || mesos.TaskState_name[int32(*status.State)] == "":
		return invalid("Expecting a known 'state'")
	case status.UUID == nil:
		return invalid("Expecting 'uuid' to be present")
	case err != nil || id.Version() < 1 || id.Version() > 5:
		return invalid("Not a valid UUID")
	case status.ExecutorID != nil && *status.ExecutorID != sender:
		return invalid("ExecutorID in Call: %s does not match ExecutorID in TaskStatus: %s", sender.Value, status.ExecutorID.Value)
	case status.GetSource() != mesos.SOURCE_EXECUTOR:
		return invalid("Received Call from executor %s of framework %s with invalid source, expecting 'SOURCE_EXECUTOR'", sender.Value, framework.Value)
	case status.GetState() == mesos.TASK_STAGING:
		return invalid("Received TASK_STAGING from executor %s of framework %s which is not allowed", sender.Value, framework.Value)
	}
	check := status.CheckStatus
	switch kind := check.GetType(); {
	case check == nil:
	case check.Type == nil:
		return invalid("CheckStatusInfo must specify 'type'")
	case kind == mesos.CheckInfo_COMMAND && check.Command == nil,
		kind == mesos.CheckInfo_HTTP && check.HTTP == nil,
		kind == mesos.CheckInfo_TCP && check.TCP == nil:
		return invalid("Expecting '%s' to be set for %v check's status", strings.ToLower(kind.String()), kind)
	case kind < mesos.CheckInfo_COMMAND || kind > mesos.CheckInfo_TCP:
		return invalid("'%v' is not a valid check's status type", kind)
	}
	return nil
}

// eventType picks the encoding of a subscription: JSON whenever it is
// acceptable, and "" if neither is.
func eventType(r *http.Request) string {
	header := r.Header.Get("Accept")
	if header == "" {
		return jsonType
	}
	acceptable := map[string]bool{}
	for item := range strings.SplitSeq(header, ",") {
		if name, parameters, err := mime.ParseMediaType(item); err == nil {
			quality, err := strconv.ParseFloat(parameters["q"], 64)
			acceptable[name] = err != nil || quality > 0
		}
	}
	for _, contentType := range []string{jsonType, protobufType} {
		for _, pattern := range []string{contentType, "application/*", "*/*"} {
			if ok, listed := acceptable[pattern]; ok {
				return contentType
			} else if listed {
				break
			}
		}
	}
	return ""
}
