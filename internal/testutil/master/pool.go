package master

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// A pool holds thousandths of each kind of resource. Each port is a kind.
type pool map[kind]int64

// Resources are interchangeable only if all of this is the same.
type kind struct {
	name string
	port uint64
	// role is empty unless it is reserved; principal, unless that was dynamic.
	role, principal string
	// volume is the id of a persistent volume.
	volume string
}

// poolOf takes reservations in either of Mesos's two formats.
func poolOf(lists ...[]mesos.Resource) pool {
	p := pool{}
	for _, r := range slices.Concat(lists...) {
		k := kind{name: r.Name, volume: r.GetDisk().GetPersistence().GetID()}
		if last := len(r.Reservations) - 1; last >= 0 {
			k.role, k.principal = r.Reservations[last].GetRole(), r.Reservations[last].GetPrincipal()
		} else if r.GetRole() != "*" {
			k.role, k.principal = r.GetRole(), r.GetReservation().GetPrincipal()
		}
		if amount := thousandths(r.GetScalar().GetValue()); amount > 0 {
			p[k] += amount
		}
		for _, span := range r.GetRanges().GetRange() {
			for k.port = span.Begin; k.port <= min(span.End, math.MaxUint16); k.port++ {
				p[k] += 1000
			}
		}
	}
	return p
}

func thousandths(amount float64) int64 { return int64(math.Round(amount * 1000)) }

func (p pool) add(other pool) {
	for k, amount := range other {
		p[k] += amount
	}
}

func (p pool) subtract(other pool) {
	for k, amount := range other {
		if p[k] -= amount; p[k] <= 0 {
			delete(p, k)
		}
	}
}

func (p pool) contains(other pool) bool {
	for k, amount := range other {
		if p[k] < amount {
			return false
		}
	}
	return true
}

func (p pool) sum(name string) (total int64) {
	for k, amount := range p {
		if k.name == name {
			total += amount
		}
	}
	return total
}

// A format is a way to write reservations: the old fields, the new, or both.
type format int

const (
	beforeRefinement format = iota
	afterRefinement
	endpoint
)

// resources lists the pool, allocated to role unless that is empty.
func (p pool) resources(as format, role string) (list []mesos.Resource) {
	var previous kind
	for _, k := range slices.SortedFunc(maps.Keys(p), func(a, b kind) int {
		return cmp.Or(cmp.Compare(a.name+a.role+a.principal+a.volume, b.name+b.role+b.principal+b.volume), cmp.Compare(a.port, b.port))
	}) {
		if previous.port++; previous == k {
			list[len(list)-1].Ranges.Range[0].End = k.port
			continue
		}
		previous = k
		r := k.resource(p[k], as)
		if role != "" {
			r.AllocationInfo = &mesos.Resource_AllocationInfo{Role: &role}
		}
		list = append(list, r)
	}
	return list
}

func (k kind) resource(amount int64, as format) mesos.Resource {
	r := Scalar(k.name, float64(amount)/1000)
	if k.port != 0 {
		r = Ports(k.port, k.port)
	}
	if k.volume != "" {
		r.Disk = &mesos.Resource_DiskInfo{Persistence: &mesos.Resource_DiskInfo_Persistence{ID: k.volume}}
	}
	reservation := mesos.Resource_ReservationInfo{Type: mesos.Resource_ReservationInfo_STATIC.Enum(), Role: &k.role}
	if k.principal != "" {
		reservation.Type, reservation.Principal = mesos.Resource_ReservationInfo_DYNAMIC.Enum(), &k.principal
	}
	if as != beforeRefinement && k.role != "" {
		r.Reservations = append(r.Reservations, reservation)
	}
	if as != afterRefinement {
		r.Role = new(cmp.Or(k.role, "*"))
		if k.principal != "" {
			r.Reservation = &mesos.Resource_ReservationInfo{Principal: &k.principal}
		}
	}
	return r
}

func (p pool) String() string {
	var parts []string
	for _, r := range p.resources(afterRefinement, "") {
		parts = append(parts, fmt.Sprint(mesos.Resources{r}))
	}
	return strings.Join(parts, "; ")
}

// within reports whether role is ancestor or lies beneath it.
func within(role, ancestor string) bool {
	return role == ancestor || strings.HasPrefix(role, ancestor+"/")
}
