package leader

import (
	"net"
	"strings"
	"testing"
)

func TestParseMasters(t *testing.T) {
	for text, want := range map[string]string{
		"mesos":                             "http mesos:5050",
		" http://a:1/ ":                     "http a:1",
		"https://a:1,[::1]":                 "https a:1,[::1]:5050",
		"zk://user:pw@a,b:2182/prod/mesos/": "http zk://a:2181,b:2182/prod/mesos",
		"zk://a:2181":                       "lacks the path",
		"user:pw@a:1":                       "holds credentials",
		"ftp://a":                           "must be HOST:PORT",
		"a:1/api":                           "is not HOST:PORT",
		"a:70000":                           "is not HOST:PORT",
		"::1":                               "is not HOST:PORT",
		"a,,b":                              "is not HOST:PORT",
	} {
		m, err := ParseMasters(text, false)
		got := m.Scheme + " " + m.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "pw") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzParseMasters(f *testing.F) {
	f.Add("zk://user:pw@a:1,[::1]/mesos")
	f.Add("https://a:5050,b")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ParseMasters(text, false)
		if err != nil {
			return
		}
		for _, address := range m.addresses {
			if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "@/") {
				t.Errorf("%q gives the address %q", text, address)
			}
		}
	})
}

func FuzzParseMasterInfo(f *testing.F) {
	f.Add([]byte(`{"address":{"hostname":"m1","ip":"127.0.0.1","port":5050},"ip":16777343}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if address, err := parseMasterInfo(data); err == nil && (address == "" || strings.ContainsAny(address, "@/")) {
			t.Errorf("%q gives the address %q", data, address)
		}
	})
}
