// The listed and the planned versions, of one procedure or of a page of them.
MATCH (p:Procedure) WHERE (p.listed OR p.planned > 0) AND p.id > $after AND p.id = coalesce($id, p.id)
WITH p.id AS id, collect(p) AS versions
WITH id, versions ORDER BY id LIMIT $limit
UNWIND versions AS p
//> procedure_view
