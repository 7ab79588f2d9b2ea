// Where the service is, with any path prefix that a proxy gives it and no final slash.

export const SERVICE_URL = location.origin + location.pathname.replace(/\/[^/]*$/, "");
