// Those that the readers of one run need.
CREATE INDEX FOR (t:Task) ON (t.key, t.queue);
CREATE INDEX FOR (e:Event) ON (e.run, e.seq);
CREATE INDEX FOR (s:Step) ON (s.page)
