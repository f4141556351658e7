MATCH (t)<-[hold:HELD_BY]-()
DELETE hold
