select cast(id as smallint) as client_id, name from (values (1, 'Ann'), (2, 'Bo')) t (id, name)
