package task

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Probe is a test of a running server. Exactly one field is set.
type Probe struct {
	// Command is run by bash, as the task's user, and passes if it exits with 0.
	Command string     `json:"command,omitempty"`
	HTTP    *HTTPProbe `json:"http,omitempty"`
	TCP     *TCPProbe  `json:"tcp,omitempty"`
}

// HTTPProbe passes if a GET on 127.0.0.1 has a status from 200 to 399.
type HTTPProbe struct {
	// Port is a number, or the name of a port, which [Task.Bind] turns into its number.
	Port string `json:"port"`
	Path string `json:"path"`
}

// TCPProbe passes if a port of 127.0.0.1 accepts a connection.
type TCPProbe struct {
	// Port is as in HTTPProbe.
	Port string `json:"port"`
}

// PortNumber returns the port of an HTTP or TCP probe, or 0 if it is not bound yet.
func (p *Probe) PortNumber() int {
	if port := p.port(); port != nil {
		if number, err := strconv.ParseUint(*port, 10, 16); err == nil {
			return int(number)
		}
	}
	return 0
}

func (p *Probe) port() *string {
	switch {
	case p.HTTP != nil:
		return &p.HTTP.Port
	case p.TCP != nil:
		return &p.TCP.Port
	}
	return nil
}

func (p *Probe) path() string {
	if p.HTTP == nil {
		return ""
	}
	return p.HTTP.Path
}

func portTemplate(name string) string { return "{{thermos.ports[" + name + "]}}" }

func isPortName(port string) bool {
	return strings.Trim(port, "0123456789-.") != "" && schema.IsIndex(port)
}

func (p *Probe) needsBinding() bool {
	port := p.port()
	return hasTemplate(p.Command) || hasTemplate(p.path()) || port != nil && (hasTemplate(*port) || isPortName(*port))
}

// probes returns those of all the task's checks.
func (t *Task) probes() (probes []*Probe) {
	if t.HealthCheck != nil {
		probes = append(probes, &t.HealthCheck.Probe)
	}
	for _, p := range t.Processes {
		if p.Ready != nil {
			probes = append(probes, &p.Ready.Probe)
		}
	}
	return probes
}

func probeFrom(v *schema.Value) Probe {
	p := Probe{Command: v.Get("command").Text()}
	if http := v.Get("http"); http != nil {
		p.HTTP = &HTTPProbe{Port: http.Get("port").Text(), Path: http.Get("path").Text()}
	}
	if tcp := v.Get("tcp"); tcp != nil {
		p.TCP = &TCPProbe{Port: tcp.Get("port").Text()}
	}
	return p
}

func (p *Probe) checkValues(field string) *document.Problem {
	kinds := 0
	for _, set := range []bool{p.Command != "", p.HTTP != nil, p.TCP != nil} {
		if set {
			kinds++
		}
	}
	if kinds != 1 {
		return problem(field, "has %d of command, http and tcp; give exactly one, such as {tcp: {port: 6379}}", kinds)
	}
	return cmp.Or(checkUTF8(field+".command", p.Command), checkUTF8(field+".http.path", p.path()))
}

func (p *Probe) checkText(field string) *document.Problem {
	if strings.ContainsFunc(p.path(), unicode.IsControl) {
		return problem(field+".http.path", "%s holds a line break or another control character; remove it", document.Quote(p.path()))
	}
	if port := p.port(); port != nil && p.PortNumber() == 0 && !isPortName(*port) && !hasTemplate(*port) {
		kind := ".tcp"
		if p.HTTP != nil {
			kind = ".http"
		}
		return problem(field+kind+".port", "found %s; write a number from 1 to 65535, or a port's name, such as http", document.Quote(*port))
	}
	return checkCommand(field+".command", p.Command)
}
