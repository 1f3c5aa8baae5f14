package preempt

import (
	"math"
	"slices"
)

// shareWeights spreads each run's weight over the sites that its eviction can
// help, of which the gang uses at most need. With byBin, it does so afresh in
// each bin, since the gang will use only one.
func (s *Selector) shareWeights(need int32, byBin bool) {
	for i := range s.runs {
		r := &s.runs[i]
		for links := s.links[r.first:r.end]; len(links) > 0; {
			n, useful, bin := 0, int32(0), int32(-1)
			for ; n < len(links); n++ {
				here := s.sites[links[n].site].bin
				if here < 0 {
					continue
				}
				if byBin && bin >= 0 && here != bin {
					break
				}
				useful, bin = useful+1, here
			}
			share := r.weight
			if useful > 1 {
				share /= int64(min(useful, need))
			}
			for j := range links[:n] {
				links[j].share = share
			}
			links = links[n:]
		}
	}
}

// priceRoughly prices a bin's sites, and returns a lower bound on its estimate
// without sorting them: the weight at a typical price for each worker, less all
// that cheaper sites could save. It holds for any typical price.
func (s *Selector) priceRoughly(b *bin, need int32, typical int64) int64 {
	typical = min(typical, math.MaxInt64/4/int64(need+b.most))
	bound := typical * int64(need-b.room)
	for i := b.sites; i >= 0; i = s.sites[i].nextInBin {
		st := &s.sites[i]
		st.price = s.sitePrice(st)
		bound -= max(typical-st.price, 0) * int64(st.most-st.base)
	}
	return bound
}

// rank works out the running totals of a bin whose sites are priced.
func (s *Selector) rank(b *bin) {
	first := len(s.prices)
	for i := b.sites; i >= 0; i = s.sites[i].nextInBin {
		st := &s.sites[i]
		for range min(st.most-st.base, int32(s.modelled.Workers())) {
			s.prices = append(s.prices, st.price)
		}
	}
	own := s.prices[first:]
	slices.Sort(own)
	for i := 1; i < len(own); i++ {
		own[i] += own[i-1]
	}
	b.prices = span{int32(first), int32(len(s.prices))}
}

// sitePrice errs on the low side, so that no good option is passed over.
func (s *Selector) sitePrice(st *site) int64 {
	lacking := (st.base+1)*s.each - st.free
	all, perGPU := int64(0), int64(math.MaxInt64)
	for l := st.links; l >= 0; l = s.links[l].next {
		ln := &s.links[l]
		if all += ln.share; ln.gpus > 0 && lacking < st.gpus {
			perGPU = min(perGPU, ln.share/int64(ln.gpus))
		}
	}
	if st.coarse || lacking >= st.gpus {
		if gain := st.most - st.base; gain > 1 {
			return all / int64(gain)
		}
		return all
	}
	return perGPU * int64(lacking)
}

// estimate guesses the weight of making room for n workers in a ranked bin.
func (s *Selector) estimate(b *bin, n int32) int64 {
	if n <= b.room {
		return 0
	}
	return s.prices[b.prices.first+n-b.room-1]
}
