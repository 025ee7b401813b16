package master

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
)

type offer struct {
	id, role string
	to       *framework
	node     *node
	pool     pool
}

// A filter keeps back any offer that holds nothing but what was refused.
type filter struct {
	refused *offer
	until   time.Time
}

func (c *Cluster) allocate() {
	for _, id := range slices.Sorted(maps.Keys(c.frameworks)) {
		f := c.frameworks[id]
		if f.stream == nil || f.suppressed {
			continue
		}
		f.filters = slices.DeleteFunc(f.filters, func(old filter) bool { return time.Now().After(old.until) })
		var offers []mesos.Offer
		for _, n := range c.nodes {
			// --filter_gpu_resources is on by default.
			if n.Deactivated || n.total.sum("gpus") > 0 && !f.hasCapability(mesos.FrameworkInfo_Capability_GPU_RESOURCES) {
				continue
			}
			if n.Region != "" && n.Region != HomeRegion && !f.hasCapability(mesos.FrameworkInfo_Capability_REGION_AWARE) {
				continue
			}
			for _, role := range rolesOf(&f.info) {
				o := &offer{role: role, to: f, node: n, pool: c.offerable(n, role)}
				// The default of --min_allocatable_resources.
				if (o.pool.sum("cpus") >= minCPUs || o.pool.sum("mem") >= minMem) && !o.filtered() {
					o.id = c.newID("O")
					c.offers[o.id] = o
					offers = append(offers, o.message())
				}
			}
		}
		if len(offers) > 0 {
			f.send(&scheduler.Event{Type: scheduler.Event_OFFERS, Offers: &scheduler.Event_Offers{Offers: offers}})
		}
	}
}

func (o *offer) filtered() bool {
	return slices.ContainsFunc(o.to.filters, func(f filter) bool {
		return f.refused.node == o.node && f.refused.role == o.role && f.refused.pool.contains(o.pool)
	})
}

// forEachAllocation visits what is allocated or offered on an agent.
func (c *Cluster) forEachAllocation(n *node, visit func(role string, held pool, offered bool)) {
	for _, tenant := range n.Tenants {
		visit(tenant.Role, poolOf(tenant.Resources), false)
	}
	for _, f := range c.frameworks {
		for _, t := range f.tasks {
			if t.node == n && !t.exited {
				visit(t.role, t.holds, false)
			}
		}
	}
	for _, o := range c.offers {
		if o.node == n {
			visit(o.role, o.pool, true)
		}
	}
}

func (c *Cluster) free(n *node) pool {
	free := maps.Clone(n.total)
	c.forEachAllocation(n, func(_ string, held pool, _ bool) { free.subtract(held) })
	return free
}

// offerable is what a role may have of what is free, cut down for quota.
func (c *Cluster) offerable(n *node, role string) pool {
	p := c.free(n)
	for k, amount := range p {
		if k.role == "" && k.port == 0 && len(c.cfg.Quotas) > 0 {
			p[k] = min(amount, c.quotaAllows(role, k.name))
		}
		if p[k] <= 0 || k.role != "" && !within(role, k.role) {
			delete(p, k)
		}
	}
	return p
}

// quotaAllows keeps a role under its limit, and leaves room for others' guarantees.
func (c *Cluster) quotaAllows(role, name string) (room int64) {
	for _, n := range c.nodes {
		room += c.free(n)[kind{name: name}]
	}
	for _, q := range c.cfg.Quotas {
		if !within(role, q.Role) {
			room -= max(0, thousandths(q.Guarantees[name].Value)-c.consumed(q.Role, name))
		}
	}
	for _, q := range c.cfg.Quotas {
		if limit, set := q.Limits[name]; set && within(role, q.Role) {
			room = min(room, thousandths(limit.Value)-c.consumed(q.Role, name))
		}
	}
	return room
}

// consumed counts a role's reservations, used or not, and what else it holds.
func (c *Cluster) consumed(role, name string) (amount int64) {
	for _, n := range c.nodes {
		for k, reserved := range n.total {
			if k.name == name && within(k.role, role) {
				amount += reserved
			}
		}
		c.forEachAllocation(n, func(holder string, held pool, _ bool) {
			if within(holder, role) {
				amount += held[kind{name: name}]
			}
		})
	}
	return amount
}

// message follows Master::offer, which names the scheme "http" even under TLS.
func (o *offer) message() mesos.Offer {
	as, role := beforeRefinement, ""
	if o.to.hasCapability(mesos.FrameworkInfo_Capability_RESERVATION_REFINEMENT) {
		as = afterRefinement
	}
	address := netip.MustParseAddrPort(o.node.server.Listener.Addr().String())
	message := mesos.Offer{
		ID:          mesos.OfferID{Value: o.id},
		FrameworkID: *o.to.info.ID,
		AgentID:     o.node.id,
		Hostname:    o.node.Hostname,
		URL: &mesos.URL{Scheme: "http", Path: new("/slave(1)"), Address: mesos.Address{
			Hostname: &o.node.Hostname, IP: new(address.Addr().String()), Port: int32(address.Port()),
		}},
	}
	if o.to.hasCapability(mesos.FrameworkInfo_Capability_MULTI_ROLE) {
		role, message.AllocationInfo = o.role, &mesos.Resource_AllocationInfo{Role: &o.role}
	}
	message.Resources = o.pool.resources(as, role)
	return message
}

// recoverOffer frees what is left of an offer. Without filters it is refused for 5 s.
func (c *Cluster) recoverOffer(o *offer, filters *mesos.Filters) {
	delete(c.offers, o.id)
	refusal := time.Duration(filters.GetRefuseSeconds() * float64(time.Second))
	o.to.filters = append(o.to.filters, filter{o, time.Now().Add(refusal)})
}

func (c *Cluster) dropOffers(f *framework, rescind bool) {
	for id, o := range c.offers {
		if o.to != f {
			continue
		}
		delete(c.offers, id)
		if rescind {
			f.send(&scheduler.Event{Type: scheduler.Event_RESCIND, Rescind: &scheduler.Event_Rescind{OfferID: mesos.OfferID{Value: id}}})
		}
	}
}
