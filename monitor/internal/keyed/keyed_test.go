package keyed

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestValue(t *testing.T) {
	text := []byte("anon_thp 1\nanon 2\nRssAnon:\t     3 kB\nmax max\n")
	for key, want := range map[string]uint64{"anon ": 2, "RssAnon:": 3, "max ": 0, "file ": 0} {
		if got, ok := Value(text, key); got != want || ok != (want != 0) {
			t.Errorf("%q: %d, %t", key, got, ok)
		}
	}
}

func TestFilesLargerThanTheBuffer(t *testing.T) {
	want := bytes.Repeat([]byte("12345678"), 2048)
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, want, 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, read := range []func(int) ([]byte, error){new(Buffer).Record, new(Buffer).List} {
		if got, err := read(int(file.Fd())); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d bytes of %d: %v", len(got), len(want), err)
		}
	}
}

func FuzzUint(f *testing.F) {
	for _, seed := range []string{"", " 12 kB", "-1", "max\n", "18446744073709551615", "18446744073709551616"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words := append(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || c == '\t' || c == '\n' }), "")
		want, err := strconv.ParseUint(words[0], 10, 64)
		if got, ok := Uint([]byte(text)); ok != (err == nil) || ok && got != want {
			t.Errorf("got %d, %t; strconv gives %d, %v", got, ok, want, err)
		}
	})
}
