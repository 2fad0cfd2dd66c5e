<Credentials><AccessKeyId>A</AccessKeyId><SecretAccessKey>S</SecretAccessKey><SessionToken> T </SessionToken><Expiration>2026-01-01T00:00:00Z</Expiration></Credentials>
