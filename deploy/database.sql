-- For psql, as a superuser. The site's role owns one database and has no other rights.
\getenv password LEDGER_PASSWORD
CREATE ROLE ledger LOGIN PASSWORD :'password';
CREATE DATABASE ledger OWNER ledger ENCODING 'UTF8' TEMPLATE template0;
REVOKE ALL ON DATABASE ledger FROM PUBLIC;
