/** The result of an earlier call, which a printed command reads from the shell variable `variable`. */
export type CallResult = { variable: string };

export type ApiValue = string | number | boolean | ApiValue[] | { [field: string]: ApiValue };

/** One EC2 API call. `input` has the field names of the API, so the SDK and the AWS CLI both accept it. */
export interface ApiCall {
  operation: string;
  input: Record<string, ApiValue | CallResult>;
  /** Stores the field at the JMESPath `query` of the response for later calls. */
  result?: CallResult & { query: string };
  /** The call must not be made if the previous one failed. */
  requiresPrevious?: true;
}
