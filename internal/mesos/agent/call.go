package agent

import (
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
		return call, refuse(http.StatusMethodNotAllowed, "Expecting POST, not %q", r.Method)
	case contentType == "":
		return call, refuse(http.StatusBadRequest, "Expecting 'Content-Type' to be present")
	case contentType != jsonType && contentType != protobufType:
		return call, refuse(http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of %s or %s", jsonType, protobufType)
	}
	if err := decodeCall(call, contentType, body); err != nil {
		return call, refuse(http.StatusBadRequest, "Failed to parse the call: %v", err)
	}
	if err := checkCall(call); err != nil {
		return call, refuse(http.StatusBadRequest, "Failed to validate the call: %v", err)
	}
	return call, nil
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
		return err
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

func checkCall(call *executor.Call) error {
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
		return checkStatus(&call.Update.Status, call.ExecutorID)
	default:
		return nil
	}
	return fmt.Errorf("expecting '%s' to be present", missing)
}

func checkStatus(status *mesos.TaskStatus, sender mesos.ExecutorID) error {
	id, err := uuid.FromBytes(status.UUID)
	switch {
	case status.State == nil || mesos.TaskState_name[int32(*status.State)] == "":
		return errors.New("expecting a known 'state'")
	case status.UUID == nil:
		return errors.New("expecting 'uuid' to be present")
	case err != nil || id.Version() < 1 || id.Version() > 5:
		return errors.New("'uuid' is not the 16 bytes of a valid UUID")
	case status.ExecutorID != nil && *status.ExecutorID != sender:
		return fmt.Errorf("the status is from executor %q, the call from %q", status.ExecutorID.Value, sender.Value)
	case status.GetSource() != mesos.SOURCE_EXECUTOR:
		return errors.New("expecting the source SOURCE_EXECUTOR")
	case status.GetState() == mesos.TASK_STAGING:
		return errors.New("an executor may not send TASK_STAGING")
	}
	check := status.CheckStatus
	switch {
	case check == nil:
	case check.GetType() == mesos.CheckInfo_COMMAND && check.Command != nil:
	case check.GetType() == mesos.CheckInfo_HTTP && check.HTTP != nil:
	case check.GetType() == mesos.CheckInfo_TCP && check.TCP != nil:
	default:
		return errors.New("'check_status' needs a type and the part that matches it")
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
