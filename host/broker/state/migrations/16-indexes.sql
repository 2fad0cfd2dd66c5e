-- For finding the images that nothing needs, without reading every sandbox and snapshot for each.
CREATE INDEX images_by_id ON images (id);
CREATE INDEX sandboxes_by_image ON sandboxes (image_id) WHERE image_id IS NOT NULL;
CREATE INDEX snapshots_by_image ON snapshots (image_id);
