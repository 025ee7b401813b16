package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestReader(t *testing.T) {
	const limit = 5000
	for stream, want := range map[string][]string{
		"":                        {"EOF"},
		"4\none\n0\n6\n12\ntwo":   {"4 bytes", "0 bytes", "6 bytes", "EOF"},
		"9\ncut":                  {"unexpected EOF"},
		"9000\ncut":               {"unexpected EOF"},
		"\n":                      {"bad header"},
		"-1\n":                    {"bad header"},
		"<html>\n":                {"bad header"},
		strings.Repeat("0", 2000): {"bad header"},
		"5000\n" + strings.Repeat("x", limit) + "5001\n" + strings.Repeat("x", limit+1) + "1\na": {"5000 bytes", "4096 of 5001 bytes", "1 bytes", "EOF"},
	} {
		var got []string
		for records, more := NewReader(iotest.OneByteReader(strings.NewReader(stream)), limit), true; more; {
			record, err := records.Next()
			switch bad, isBad := errors.AsType[*RecordError](err); {
			case err == nil:
				got = append(got, fmt.Sprintf("%d bytes", len(record)))
			case isBad && bad.Skipped > 0:
				got = append(got, fmt.Sprintf("%d of %d bytes", len(record), bad.Skipped))
			case isBad:
				got, more = append(got, "bad header"), false
			default:
				got, more = append(got, err.Error()), false
			}
		}
		if !cmp.Equal(got, want) {
			t.Errorf("%.20q gave %q, want %q", stream, got, want)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("3\nabc"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var stream bytes.Buffer
		testenv.Must(t, WriteRecord(&stream, data))
		stream.Write(data) // as a second record, which may be damaged
		records := NewReader(&stream, int64(len(data)))
		if got, err := records.Next(); err != nil || !bytes.Equal(got, data) {
			t.Errorf("got %q and %v", got, err)
		}
		if got, err := records.Next(); err == nil && !bytes.Contains(data, got) {
			t.Errorf("made up the record %q", got)
		}
	})
}

func serve(t *testing.T, handler http.HandlerFunc) Request {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Request{Address: server.Listener.Addr().String(), Path: "/"}
}

func TestErrorsLeaveOutCredentials(t *testing.T) {
	for code, want := range map[int]string{401: "401 Unauthorized", 403: "403 Forbidden: I was sent Basic [token]"} {
		request := serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "I was\n  sent "+r.Header.Get("Authorization"), code)
		})
		if _, err := NewClient("http", "me", "made up").Fetch(t.Context(), request); StatusCode(err) != code || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnly202AcceptsACall(t *testing.T) {
	request := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "a web page") })
	if err := NewClient("http", "", "").Call(t.Context(), request); StatusCode(err) != http.StatusOK {
		t.Errorf("got %v", err)
	}
}

func TestTimeout(t *testing.T) {
	request := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client := NewClient("http", "", "")
	client.Timeout = 10 * time.Millisecond
	if _, err := client.Fetch(t.Context(), request); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
}
