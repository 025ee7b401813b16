package announce

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseEnsemble(t *testing.T) {
	for text, want := range map[string]string{
		"a":                      "a:2181 /",
		" a:1, b ,c:3/some/root": "a:1 b:2181 c:3 /some/root",
		"[::1],[::1]:5/":         "[::1]:2181 [::1]:5 /",
		"":                       "", "a,,b": "", "a:": "", "a:0": "", "a:65536": "", "::1": "", "zk://a:1/x": "",
	} {
		e, err := ParseEnsemble(text)
		if got := strings.Join(append(e.servers, e.chroot), " "); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestBadAuth(t *testing.T) {
	file := filepath.Join(t.TempDir(), "auth.json")
	if _, err := LoadAuth(file); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("a missing file gave %v", err)
	}
	for text, want := range map[string]string{
		``:                             "want a JSON object",
		`{"auths": []}`:                `unknown field "auths"`,
		`{} {}`:                        "something follows",
		`{"auth": [{"scheme": "ip"}]}`: "auth[0] needs",
		`{"acl": [{"scheme": "digest", "credential": "a:secret"}]}`:                               "acl[0] needs",
		`{"acl": [{"scheme": "digest", "credential": "secret", "permissions": {}}]}`:              "USER:PASSWORD",
		`{"acl": [{"scheme": "digest", "credential": "a:secret", "permissions": {"all": true}}]}`: `unknown field "all"`,
		"{}" + strings.Repeat(" ", maxAuthFile):                                                   "larger than 64 KiB",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadAuth(file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80s gave %v, want %q", text, err, want)
		}
	}
}

func FuzzEnsemble(f *testing.F) {
	f.Add("a:1,[::1],b/root")
	f.Fuzz(func(t *testing.T, text string) {
		e, err := ParseEnsemble(text)
		if (err == nil) != (len(e.servers) > 0) {
			t.Errorf("got %v and %v", e, err)
		}
		for _, server := range e.servers {
			if _, _, err := net.SplitHostPort(server); err != nil {
				t.Error(err)
			}
		}
	})
}

func FuzzAuth(f *testing.F) {
	f.Add([]byte(ownerOnly))
	f.Fuzz(func(t *testing.T, text []byte) {
		auth, _ := parseAuth(text)
		for _, id := range auth.identities {
			if id.Scheme == "" || id.Credential == nil {
				t.Errorf("accepted %+v", id)
			}
		}
	})
}
